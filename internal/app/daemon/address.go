package daemon

import (
	"cmp"
	"net"
	"strconv"

	"github.com/vishvananda/netlink"
)

// controllerAddresses returns the controller's own IP, and the host and port for tokens.
func (m *member) controllerAddresses(listening *net.TCPAddr) (ip, advertised string) {
	ip = listening.IP.String()
	if listening.IP.IsUnspecified() {
		ip = cmp.Or(m.Address, mainIP())
	}
	return ip, cmp.Or(m.Controller.Advertise, net.JoinHostPort(ip, strconv.Itoa(listening.Port)))
}

// mainIP guesses where others reach this host: on the interface of the default
// route, or else on any, by IPv4 if possible.
func mainIP() string {
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		// A list that cannot be had offers no candidates.
		addresses, _ := netlink.AddrList(nil, family)
		routes, _ := netlink.RouteList(nil, family)
		best := ""
		for _, address := range addresses {
			if !address.IP.IsGlobalUnicast() {
				continue
			}
			for _, route := range routes {
				if route.LinkIndex == address.LinkIndex && (route.Dst == nil || route.Dst.IP.IsUnspecified()) {
					return address.IP.String()
				}
			}
			best = cmp.Or(best, address.IP.String())
		}
		if best != "" {
			return best
		}
	}
	return "127.0.0.1"
}
