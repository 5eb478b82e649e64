package backend

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"

	"dataaccelerator/internal/api/protocol"
)

// IsWord reports whether text is safe in a path, and in settings that have no quoting.
var IsWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`).MatchString

// CheckOrder refuses a volume that no backend on drives could act on.
func CheckOrder(v protocol.Volume) error {
	if len(v.Slices) == 0 {
		return errors.New("the order has no slices")
	}
	if v.Made < 0 || v.Made > len(v.Slices) {
		return fmt.Errorf("the order counts %d finished slices of %d", v.Made, len(v.Slices))
	}
	for _, s := range v.Slices {
		ip, err := netip.ParseAddr(s.Address)
		if err != nil || !ip.Is4() || ip.IsLoopback() || ip.IsUnspecified() {
			return fmt.Errorf("server %s has the address %q, and %s needs the IPv4 address of a network interface; "+
				"set address in that server's dacd.toml", s.Host, s.Address, v.Backend)
		}
	}
	return nil
}
