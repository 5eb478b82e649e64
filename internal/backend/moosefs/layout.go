package moosefs

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
)

// The entries of a volume's directory.
const (
	masterName        = "master"
	chunkserverPrefix = "chunkserver-"
	slicePrefix       = "slice-"
)

// The master's ports, counted from Volume.Port.
const (
	metaloggerPort = iota // unused, but the master insists on listening
	chunkserverPort
	clientPort
)

// isWord reports whether text is safe in a path and in MooseFS's settings, which have no quoting.
var isWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`).MatchString

// A part is a volume as one of its servers sees it.
type part struct {
	buffer.Volume
	host backend.Host
	dir  string
}

func (b *Backend) partOf(v buffer.Volume) (part, error) {
	dir, err := b.volumeDir(v.ID)
	switch {
	case err != nil:
		return part{}, err
	case v.Secret == "":
		return part{}, errors.New("the order for a server lacks the volume's secret")
	case v.Made < 0 || v.Made > len(v.Slices):
		return part{}, fmt.Errorf("the order counts %d finished slices of %d", v.Made, len(v.Slices))
	}
	return part{Volume: v, host: b.host, dir: dir}, checkAddresses(v)
}

func checkAddresses(v buffer.Volume) error {
	if len(v.Slices) == 0 {
		return errors.New("the volume has no slices")
	}
	for _, s := range v.Slices {
		if ip, err := netip.ParseAddr(s.Address); err != nil || !ip.Is4() || ip.IsLoopback() || ip.IsUnspecified() {
			return fmt.Errorf("server %s has the address %q, and MooseFS needs the IPv4 address of a network interface; "+
				"set address in that server's dacd.toml", s.Host, s.Address)
		}
	}
	return nil
}

func masterAddress(v buffer.Volume, port int) string {
	return net.JoinHostPort(v.Slices[0].Address, strconv.Itoa(v.Port+port))
}

func (p part) leads() bool { return p.Slices[0].Host == p.host.Name }

// topDir is where the leading host mounts the volume while it furnishes it.
func (p part) topDir() string { return filepath.Join(p.dir, "top") }

func (p part) sliceDir(index int) string {
	return filepath.Join(p.dir, slicePrefix+strconv.Itoa(index))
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
	buffer.Slice
	indexes []int
}

func (c chunkserver) address() string { return net.JoinHostPort(c.Address, strconv.Itoa(c.Port)) }

// chunkservers gives a daemon to each slice that has paid for one. The others
// are dealt out to the daemons that were placed with them, so growth never
// changes a running daemon.
func chunkservers(placed []buffer.Slice) []chunkserver {
	var all []chunkserver
	onHost, dealt := map[string][]int{}, map[string]int{}
	for i, s := range placed {
		daemons := onHost[s.Host]
		if s.Memory > 0 || len(daemons) == 0 {
			onHost[s.Host], dealt[s.Host] = append(daemons, len(all)), 0
			all = append(all, chunkserver{Slice: s, indexes: []int{i}})
			continue
		}
		newest := daemons[max(len(daemons)-Cost.MaxDaemons, 0):]
		c := &all[newest[dealt[s.Host]%len(newest)]]
		c.indexes = append(c.indexes, i)
		dealt[s.Host]++
	}
	return all
}
