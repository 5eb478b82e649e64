package backend

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// DefaultLNet is the Lustre network of a host that names none.
const DefaultLNet = "tcp"

// IsLNet reports whether text names a Lustre network, in the spelling that LNet prints.
var IsLNet = regexp.MustCompile(`^(tcp|o2ib)([1-9][0-9]{0,3})?$`).MatchString

// ParseLNet reads a setting that names a Lustre network, and returns LNet's spelling of it.
func ParseLNet(text string) (string, error) {
	name := strings.ToLower(text)
	if name == "tcp0" || name == "o2ib0" {
		name = strings.TrimSuffix(name, "0")
	}
	if !IsLNet(name) {
		return "", fmt.Errorf("%q is no Lustre network; give one such as tcp, tcp1 or o2ib", text)
	}
	return name, nil
}

// A Route leads to another Lustre network, through the router with the NID Gateway.
type Route struct{ Network, Gateway string }

// ParseRoute reads a setting such as "o2ib1 via 10.0.0.254@o2ib".
func ParseRoute(text string) (Route, error) {
	if words := strings.Fields(text); len(words) == 3 && strings.EqualFold(words[1], "via") {
		address, local, _ := strings.Cut(words[2], "@")
		remote, remoteErr := ParseLNet(words[0])
		local, localErr := ParseLNet(local)
		if ip, err := netip.ParseAddr(address); errors.Join(remoteErr, localErr, err) == nil && ip.Is4() {
			return Route{Network: remote, Gateway: address + "@" + local}, nil
		}
	}
	return Route{}, fmt.Errorf(`%q is no route; write a network and its router's NID, as in "o2ib1 via 10.0.0.254@o2ib"`, text)
}
