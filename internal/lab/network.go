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

func (n network) address(h host) string { return fmt.Sprintf("10.%d.%d.%d", n, h.kind, h.number) }

// hardwareAddress outlasts a reboot, so that the neighbours' caches stay right.
func (n network) hardwareAddress(h host) string {
	return fmt.Sprintf("02:00:0a:%02x:%02x:%02x", int(n), int(h.kind), h.number)
}

// port names the fabric's end of a host's link.
func (n network) port(h host) string { return fmt.Sprintf("%s-eth%d", h.name, n) }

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
	for _, n := range l.networks() {
		if h == fabric {
			w.on(h, "ip link add br%d address %s mtu 9000 up type bridge", n, n.hardwareAddress(h))
			w.on(h, "ip address add %s/16 dev br%d", n.address(h), n)
			continue
		}
		w.on(fabric, "ip link add name %s mtu 9000 master br%d up type veth peer name eth%d address %s mtu 9000 netns %d",
			n.port(h), n, n, n.hardwareAddress(h), pid)
		w.on(h, "ip address add %s/16 dev eth%d", n.address(h), n)
		w.on(h, "ip link set eth%d up", n)
		if rate := l.rate(n, h); rate != "" {
			// Each end limits only what it sends.
			w.on(h, "tc qdisc add dev eth%d root tbf rate %s burst 1m latency 50ms", n, rate)
			w.on(fabric, "tc qdisc add dev %s root tbf rate %s burst 1m latency 50ms", n.port(h), rate)
		}
	}
	return w.err
}

// disconnect removes whichever of a host's links exist. Those of a dead host
// linger for as long as one of its sockets does.
func (l *Lab) disconnect(ctx context.Context, h host) error {
	for _, n := range l.networks() {
		w := wiring{ctx: ctx, lab: l}
		if w.on(fabric, "ip link delete dev %s", n.port(h)); w.err == nil {
			continue
		}
		links, err := l.runIn(ctx, fabric, unix.CLONE_NEWNET, []string{"ip", "-brief", "link"})
		if err != nil {
			return err
		}
		if strings.Contains(links, n.port(h)+"@") {
			return w.err
		}
	}
	return nil
}
