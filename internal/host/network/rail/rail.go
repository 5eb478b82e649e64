// Package rail makes each of a server's network interfaces carry its own traffic.
//
// With two interfaces on one subnet, Linux answers ARP for both addresses on
// both, and sends from both by the first. That is ARP flux: one link carries
// everything. The cure needs ARP settings and a routing table for each.
package rail

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"

	"dataaccelerator/internal/model"
)

// firstTable is the first rail's routing table, and its rule's priority.
const firstTable = 7421

// A port is an interface with one of its IPv4 addresses.
type port struct {
	name   string
	index  int
	prefix netip.Prefix
	up     bool
}

func ports() ([]port, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []port
	for _, i := range interfaces {
		addresses, err := i.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().Is4() {
				all = append(all, port{i.Name, i.Index, prefix, i.Flags&net.FlagRunning != 0})
			}
		}
	}
	return all, nil
}

func find(all []port, name string) (port, error) {
	if i := slices.IndexFunc(all, func(p port) bool { return p.name == name }); i >= 0 {
		return all[i], nil
	}
	return port{}, fmt.Errorf("the rail %s is no interface with an IPv4 address", name)
}

// Describe returns the rails of these names. It fails if one is missing, since
// leaving it out would move running servers to other addresses.
func Describe(names []string) ([]model.Rail, error) {
	if len(names) == 0 {
		return nil, nil
	}
	all, err := ports()
	if err != nil {
		return nil, err
	}
	var rails []model.Rail
	for _, name := range names {
		p, err := find(all, name)
		if err != nil {
			return nil, fmt.Errorf("%w; give it one, or correct rails under [network]", err)
		}
		rails = append(rails, model.Rail{
			Interface: name, Address: p.prefix.Addr().String(), NUMA: readNumber("/sys/class/net/"+name+"/device/numa_node", -1),
		})
	}
	return rails, nil
}

// Having returns the interface that has an address, as the one rail of a host that lists none.
func Having(address string) ([]model.Rail, error) {
	all, err := ports()
	if err != nil {
		return nil, err
	}
	for _, p := range all {
		if p.prefix.Addr().String() == address {
			return []model.Rail{{Interface: p.name, Address: address, NUMA: -1}}, nil
		}
	}
	return nil, fmt.Errorf("no interface has the IPv4 address %q; correct address in this host's dacd.toml", address)
}

func readNumber(path string, otherwise int) int {
	text, _ := os.ReadFile(path)
	if n, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return n
	}
	return otherwise
}

func settingPath(name, setting string) string {
	return "/proc/sys/net/ipv4/conf/" + name + "/" + setting
}

// inForce returns a setting as the kernel uses it: the larger of the interface's and "all".
func inForce(name, setting string) int {
	return max(readNumber(settingPath(name, setting), 0), readNumber(settingPath("all", setting), 0))
}

// Apply gives each rail its ARP settings, a routing table and a rule. It
// changes nothing that is already right, and touches no other interface.
func Apply(names []string) error {
	all, err := ports()
	if err != nil {
		return err
	}
	rules, err := netlink.RuleList(netlink.FAMILY_V4)
	if err != nil {
		return fmt.Errorf("list the routing rules: %w", err)
	}
	var errs []error
	for i, name := range names {
		p, err := find(all, name)
		if err == nil {
			err = errors.Join(p.setARP(), p.route(firstTable+i, rules))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("set up the rail %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (p port) setARP() error {
	if p.answersOnlyForItself() {
		return nil
	}
	return errors.Join(
		os.WriteFile(settingPath(p.name, "arp_ignore"), []byte("1"), 0),
		os.WriteFile(settingPath(p.name, "arp_announce"), []byte("2"), 0),
	)
}

func (p port) answersOnlyForItself() bool {
	ignore := inForce(p.name, "arp_ignore")
	return (ignore == 1 || ignore == 2) && inForce(p.name, "arp_announce") == 2
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

func (p port) route(table int, rules []netlink.Rule) error {
	err := netlink.RouteReplace(&netlink.Route{
		LinkIndex: p.index, Dst: ipNet(p.prefix.Masked()), Src: p.prefix.Addr().AsSlice(), Scope: netlink.SCOPE_LINK, Table: table,
	})
	if err != nil {
		return fmt.Errorf("add its route to table %d: %w", table, err)
	}
	rule := netlink.NewRule()
	rule.Src = ipNet(netip.PrefixFrom(p.prefix.Addr(), 32))
	rule.Table = table
	rule.Priority = table
	for _, old := range rules {
		if old.Table != table || old.Priority != table {
			continue
		}
		if old.Src.String() == rule.Src.String() {
			return nil
		}
		if err := netlink.RuleDel(&old); err != nil {
			return fmt.Errorf("remove the rule for its old address: %w", err)
		}
	}
	return netlink.RuleAdd(rule)
}
