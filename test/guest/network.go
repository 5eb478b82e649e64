package guest

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"dataaccelerator/internal/base/need"
)

// A Network is some guests on one Ethernet, 10.9.0.0/24, which leads nowhere else.
type Network struct {
	t     testing.TB
	image image

	mu sync.Mutex
	// ports holds the Unix sockets on which the guests receive frames.
	ports []*net.UnixAddr
}

// NewNetwork prepares for guests that have the programs on their PATH.
func NewNetwork(t testing.TB, programs ...string) *Network {
	need.Root(t) // QEMU must read what only root may
	need.Program(t, qemu, "qemu-system-x86")
	// Unlike t.TempDir's, this name is short enough for sockets.
	dir, err := os.MkdirTemp("/var/tmp", "dac-vm-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	n := &Network{t: t, image: buildImage(t, dir, programs)}
	hub, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: n.path("hub")})
	must(t, err)
	t.Cleanup(func() { hub.Close() })
	go n.repeat(hub)
	return n
}

func (n *Network) path(name string) string { return filepath.Join(n.image.dir, name) }

// repeat passes each frame on: to the guest whose number ends its destination, or to all others.
func (n *Network) repeat(hub *net.UnixConn) {
	frame := make([]byte, 1<<16)
	for {
		size, from, err := hub.ReadFromUnix(frame)
		if err != nil {
			return
		}
		n.mu.Lock()
		ports := n.ports
		n.mu.Unlock()
		for i, port := range ports {
			if broadcast := frame[0]&1 == 1; broadcast && port.Name != from.Name || !broadcast && int(frame[5]) == i+1 {
				_, _ = hub.WriteToUnix(frame[:size], port) // a guest that is off loses it
			}
		}
	}
}

// plug returns a new guest's number, and its socket.
func (n *Network) plug(name string) (int, string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports = append(n.ports, &net.UnixAddr{Name: n.path(name + ".net"), Net: "unixgram"})
	return len(n.ports), n.path(name + ".net")
}
