package rail

import (
	"fmt"
	"net/netip"
	"slices"

	"dataaccelerator/internal/model"

	"github.com/vishvananda/netlink"
)

const applyHint = `set routing = "apply" under [network] in dacd.toml`

// Check finds the rails that are down, or that would share one link. It asks
// the kernel what it would do, so a site's own way of routing passes too.
func Check(names []string) []model.Finding {
	all, err := ports()
	if err != nil {
		return []model.Finding{{Check: "rails", Problem: err.Error(), Fix: "see dacd's log"}}
	}
	var findings []model.Finding
	report := func(fix, format string, args ...any) {
		f := model.Finding{Check: "rails", Problem: fmt.Sprintf(format, args...), Fix: fix}
		if !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	for i, name := range names {
		p, err := find(all, name)
		if err != nil {
			report("give it one, or correct rails under [network] in dacd.toml", "%v", err)
			continue
		}
		if !p.up {
			report("check its cable, and run: ip link set "+name+" up", "the rail %s has no link", name)
			continue
		}
		for _, other := range all {
			if other.name == name || !other.up || !other.prefix.Contains(p.prefix.Addr()) || other.answersOnlyForItself() {
				continue
			}
			fix := fmt.Sprintf("run: sysctl net/ipv4/conf/%s/arp_ignore=1 net/ipv4/conf/%[1]s/arp_announce=2", other.name)
			if slices.Contains(names, other.name) {
				fix = applyHint + ", or " + fix
			}
			report(fix, "ARP flux: %s answers for %s's address %s", other.name, name, p.prefix.Addr())
		}
		if by := p.leavesBy(all); by != name {
			report(fmt.Sprintf("%s, or run: ip route add %s dev %s src %s table %d && ip rule add from %[4]s table %[5]d",
				applyHint, p.prefix.Masked(), name, p.prefix.Addr(), firstTable+i),
				"ARP flux: traffic from %s's address %s leaves by %s", name, p.prefix.Addr(), by)
		}
	}
	return findings
}

// leavesBy names the interface that would carry a packet from p to a neighbour. Nothing is sent.
func (p port) leavesBy(all []port) string {
	neighbour := p.prefix.Masked().Addr().Next()
	own := func(a netip.Addr) bool {
		return slices.ContainsFunc(all, func(q port) bool { return q.prefix.Addr() == a })
	}
	for own(neighbour) {
		neighbour = neighbour.Next()
	}
	if !p.prefix.Contains(neighbour) {
		return p.name // it has no neighbours
	}
	routes, err := netlink.RouteGetWithOptions(neighbour.AsSlice(), &netlink.RouteGetOptions{SrcAddr: p.prefix.Addr().AsSlice()})
	if err != nil || len(routes) == 0 {
		return "no route"
	}
	if i := slices.IndexFunc(all, func(q port) bool { return q.index == routes[0].LinkIndex }); i >= 0 {
		return all[i].name
	}
	return "another interface"
}
