package moosefs

import (
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strconv"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/daemons"
)

// The entries of a volume's directory.
const (
	masterName        = "master"
	chunkserverPrefix = "chunkserver-"
)

// The master's ports, counted from Volume.Port.
const (
	metaloggerPort = iota // unused, but the master insists on listening
	chunkserverPort
	clientPort
)

// A part is a volume as one of its servers sees it.
type part struct {
	protocol.Volume
	host backend.Host
	dir  string
}

func (b *Backend) partOf(v protocol.Volume) (part, error) {
	dir, err := b.host.VolumeDir(v.ID)
	switch {
	case err != nil:
		return part{}, err
	case v.Secret == "":
		return part{}, errors.New("the order for a server lacks the volume's secret")
	}
	return part{Volume: v, host: b.host, dir: dir}, backend.CheckOrder(v)
}

func masterAddress(v protocol.Volume, port int) string {
	return net.JoinHostPort(v.Slices[0].Address, strconv.Itoa(v.Port+port))
}

func (p part) leads() bool { return p.Slices[0].Host == p.host.Name }

// topDir is where the leading host mounts the volume while it makes the top directories.
func (p part) topDir() string { return filepath.Join(p.dir, "top") }

func (p part) sliceDir(index int) string {
	return filepath.Join(p.dir, daemons.SlicePrefix+strconv.Itoa(index))
}

func (p part) ports() []int {
	var ports []int
	if p.leads() {
		ports = []int{p.Port + metaloggerPort, p.Port + chunkserverPort, p.Port + clientPort}
	}
	for _, c := range p.ownChunkservers(len(p.Slices)) {
		ports = append(ports, c.Port)
	}
	return ports
}

// ownChunkservers lists this host's chunkservers for the first count slices.
func (p part) ownChunkservers(count int) []chunkserver {
	return slices.DeleteFunc(chunkservers(p.Slices[:count]), func(c chunkserver) bool { return c.Host != p.host.Name })
}

// A chunkserver serves slices of one host, at the address and port of the first.
type chunkserver struct {
	protocol.Slice
	indexes []int
}

func (c chunkserver) address() string { return net.JoinHostPort(c.Address, strconv.Itoa(c.Port)) }

// chunkservers gives a daemon to each slice that placement has reserved memory for. The other
// slices are spread over the daemons that were placed with them, so growth never changes a running daemon.
func chunkservers(placed []protocol.Slice) []chunkserver {
	var all []chunkserver
	onHost := map[string][]int{}
	assigned := map[string]int{}
	for i, s := range placed {
		own := onHost[s.Host]
		if s.Memory > 0 || len(own) == 0 {
			onHost[s.Host] = append(own, len(all))
			assigned[s.Host] = 0
			all = append(all, chunkserver{Slice: s, indexes: []int{i}})
			continue
		}
		newest := own[max(len(own)-Cost.MaxDaemons, 0):]
		c := &all[newest[assigned[s.Host]%len(newest)]]
		c.indexes = append(c.indexes, i)
		assigned[s.Host]++
	}
	return all
}
