package beegfs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/daemons"
	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/model"
)

// The entries of a volume's directory.
const (
	managerName   = "mgmtd"
	metaName      = "meta"
	storagePrefix = "storage-"
	secretName    = "secret"
	// topName is where the leading host mounts the volume while it prepares it.
	topName = "top"
)

// The ports of the leading host, counted from Volume.Port.
const (
	managerPort = iota
	metaPort
	grpcPort // only from version 8
)

// bookkeeping is what XFS holds back of a slice, beside its log.
const bookkeeping = 48 * model.MiB

// A part is a volume as one of its servers sees it.
type part struct {
	protocol.Volume
	host    backend.Host
	network backend.Network
	major   int
	dir     string
}

func (b *Backend) partOf(ctx context.Context, v protocol.Volume) (p part, err error) {
	p = part{Volume: v, host: b.host}
	p.dir, err = b.host.VolumeDir(v.ID)
	if err != nil {
		return p, err
	}
	if err := backend.CheckOrder(v); err != nil {
		return p, err
	}
	if v.Secret == "" || v.Slices[0].Meta == 0 {
		return p, errors.New("the order for a server lacks the volume's secret, or its room for metadata")
	}
	p.network, err = b.host.Network()
	if err != nil {
		return p, err
	}
	p.major, err = majorVersion(ctx, b.host.Shell())
	return p, err
}

func (p part) leads() bool        { return p.Slices[0].Host == p.host.Name }
func (p part) topDir() string     { return filepath.Join(p.dir, topName) }
func (p part) secretFile() string { return filepath.Join(p.dir, secretName) }

func (p part) own() (indexes []int) {
	for i, s := range p.Slices {
		if s.Host == p.host.Name {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (p part) ports() (ports []int) {
	if p.leads() {
		ports = []int{p.Port + managerPort, p.Port + metaPort, p.Port + grpcPort}
	}
	for _, i := range p.own() {
		ports = append(ports, p.Slices[i].Port)
	}
	return ports
}

// target is limited to what leaves its slice's usable bytes, since BeeGFS's quotas need a contract.
func (p part) target(index int) xfs.FileSystem {
	data := p.Slices[index].Data()
	size := min((data.Size + data.Size/250 + xfs.LogSize + bookkeeping).RoundUp(model.MiB), data.Length)
	return xfs.FileSystem{
		Host: p.host, Partition: data, UUID: backend.NewUUID("beegfs target 1", p.ID, index), Finished: index < p.Made,
		Dir: filepath.Join(p.dir, daemons.SlicePrefix+strconv.Itoa(index)), Flags: []string{"-d", fmt.Sprint("size=", int64(size))},
	}
}

// targetDir, unlike the mount point, is there only while the slice is mounted.
func (p part) targetDir(index int) string { return filepath.Join(p.target(index).Dir, "target") }

// metadata holds nothing but inodes, each large enough for BeeGFS's attribute.
func (p part) metadata() xfs.FileSystem {
	return xfs.FileSystem{
		Host: p.host, Partition: p.Slices[0].Metadata(), UUID: backend.NewUUID("beegfs metadata 1", p.ID, 0), Finished: p.Made > 0,
		Dir: filepath.Join(p.dir, daemons.SlicePrefix+metaName), Flags: []string{"-i", "size=512,maxpct=90"},
	}
}

// firstOfGroup returns the slice whose storage daemon is to serve a new one: the
// first that was placed with it on the same rail and zone. So growth changes no running daemon.
func (p part) firstOfGroup(index int) int {
	zone := func(s protocol.Slice) int {
		if s.NUMA == nil {
			return -1
		}
		return *s.NUMA
	}
	s := p.Slices[index]
	return slices.IndexFunc(p.Slices, func(other protocol.Slice) bool {
		return other.Batch == s.Batch && other.Host == s.Host && other.Address == s.Address && zone(other) == zone(s)
	})
}
