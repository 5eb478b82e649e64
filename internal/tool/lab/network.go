package lab

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// A network is a bridge in the fabric. Its number is in its addresses and in its interfaces' names.
type network int

const (
	clusterNetwork network = iota
	centralNetwork
)

func (s Spec) networks() []network {
	if s.CentralRate == "" {
		return []network{clusterNetwork}
	}
	return []network{clusterNetwork, centralNetwork}
}

func (n network) address(h host) string { return cable{n, h, 0}.address() }

// A cable joins one of a host's interfaces to a network.
type cable struct {
	network
	host host
	// rail counts the host's interfaces on that network.
	rail int
}

func (s Spec) cables(h host) []cable {
	var all []cable
	for _, n := range s.networks() {
		all = append(all, cable{n, h, 0})
	}
	for rail := 1; h.kind == serverKind && rail < s.Rails; rail++ {
		all = append(all, cable{clusterNetwork, h, rail})
	}
	return all
}

func (s Spec) railNames(h host) []string {
	var names []string
	for _, c := range s.cables(h) {
		if c.network == clusterNetwork {
			names = append(names, c.name())
		}
	}
	return names
}

func (c cable) name() string {
	if c.rail > 0 {
		return fmt.Sprint("rail", c.rail+1)
	}
	return fmt.Sprintf("eth%d", c.network)
}

func (c cable) thirdByte() int { return int(c.host.kind) + 10*c.rail }

func (c cable) address() string {
	return fmt.Sprintf("10.%d.%d.%d", c.network, c.thirdByte(), c.host.number)
}

// hardwareAddress outlasts a reboot, so that the neighbours' caches stay right.
func (c cable) hardwareAddress() string {
	return fmt.Sprintf("02:00:0a:%02x:%02x:%02x", int(c.network), c.thirdByte(), c.host.number)
}

// port names the fabric's end.
func (c cable) port() string { return c.host.name + "-" + c.name() }

func (s Spec) rate(n network, h host) string {
	switch {
	case n == centralNetwork:
		return s.CentralRate
	case h.kind == serverKind:
		return s.LinkRate
	}
	return ""
}

// A wiring runs ip and tc in hosts' network namespaces, up to the first failure.
type wiring struct {
	ctx context.Context
	lab *Lab
	err error
}

func (w *wiring) on(h host, format string, args ...any) {
	if w.err == nil {
		_, w.err = w.lab.runIn(w.ctx, h, unix.CLONE_NEWNET, strings.Fields(fmt.Sprintf(format, args...)))
	}
}

// connect gives a host, whose init has this pid, its interfaces.
func (l *Lab) connect(ctx context.Context, h host, pid int) error {
	w := wiring{ctx: ctx, lab: l}
	w.on(h, "ip link set lo up")
	for _, c := range l.cables(h) {
		n := c.network
		if h == fabric {
			w.on(h, "ip link add br%d address %s mtu 9000 up type bridge", n, c.hardwareAddress())
			w.on(h, "ip address add %s/16 dev br%d", c.address(), n)
			continue
		}
		w.on(fabric, "ip link add name %s mtu 9000 master br%d up type veth peer name %s address %s mtu 9000 netns %d",
			c.port(), n, c.name(), c.hardwareAddress(), pid)
		w.on(h, "ip address add %s/16 dev %s", c.address(), c.name())
		w.on(h, "ip link set %s up", c.name())
		if c.rail == 0 { // Linux's default, whatever this machine's is. BBR starves some of a client's connections for seconds
			w.on(h, "ip route change 10.%d.0.0/16 dev %s proto kernel scope link src %s congctl cubic", n, c.name(), c.address())
		}
		if rate := l.rate(n, h); rate != "" {
			// Each end limits only what it sends.
			w.on(h, "tc qdisc add dev %s root tbf rate %s burst 1m latency 50ms", c.name(), rate)
			w.on(fabric, "tc qdisc add dev %s root tbf rate %s burst 1m latency 50ms", c.port(), rate)
		}
	}
	return w.err
}

// disconnect removes whichever of a host's links exist. Those of a dead host
// linger for as long as one of its sockets does.
func (l *Lab) disconnect(ctx context.Context, h host) error {
	for _, c := range l.cables(h) {
		w := wiring{ctx: ctx, lab: l}
		w.on(fabric, "ip link delete dev %s", c.port())
		if w.err == nil {
			continue
		}
		links, err := l.runIn(ctx, fabric, unix.CLONE_NEWNET, []string{"ip", "-brief", "link"})
		if err != nil {
			return err
		}
		if strings.Contains(links, c.port()+"@") {
			return w.err
		}
	}
	return nil
}
