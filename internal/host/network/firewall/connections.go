package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A socket is a TCP socket of this host.
type socket struct {
	family        uint8
	listens       bool
	local, remote netip.AddrPort
	uid           uint32
	// id is the kernel's name for it, a struct inet_diag_sockid.
	id []byte
}

// endForbiddenConnections ends those that the rules would have refused. The rules judge only
// a connection's first packet, so one that was made while they were missing would last.
func (r *ruleset) endForbiddenConnections() error {
	all, err := listSockets()
	if err != nil {
		return err
	}
	listening := map[uint16]bool{}
	for _, s := range all {
		listening[s.local.Port()] = listening[s.local.Port()] || s.listens
	}
	var errs []error
	for _, s := range all {
		// A connection that a user's own server has accepted may come from any port, ours included.
		outgoing := !listening[s.local.Port()]
		forbidden := r.isFromStranger(s) || outgoing && r.isFromUser(s)
		if !s.listens && forbidden {
			request := diagRequest(unix.SOCK_DESTROY, unix.NLM_F_ACK, s.family, s.id)
			if _, err := request.Execute(unix.NETLINK_SOCK_DIAG, 0); err != nil && !errors.Is(err, unix.ENOENT) {
				errs = append(errs, fmt.Errorf("end the connection from %s to %s: %w", s.local, s.remote, err))
			}
		}
	}
	return errors.Join(errs...)
}

// isFromUser reports whether a user of this host has connected to a server's ports.
func (r *ruleset) isFromUser(s socket) bool {
	port := int(s.remote.Port())
	toOurPort := r.site.FirstPort <= port && port <= r.site.LastPort
	toServer := includes(r.site.Servers, s.remote.Addr()) || r.serves && s.isLocal()
	return s.uid != 0 && toOurPort && toServer
}

// isFromStranger reports whether a host has connected to a volume that does not admit it.
func (r *ruleset) isFromStranger(s socket) bool {
	for _, a := range r.admissions {
		if slices.Contains(a.ports, int(s.local.Port())) {
			return !s.isLocal() && !includes(a.peers, s.remote.Addr())
		}
	}
	return false
}

func (s socket) isLocal() bool {
	return s.remote.Addr().IsLoopback() || s.remote.Addr() == s.local.Addr()
}

func includes(addresses []string, want netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(text string) bool {
		address, err := netip.ParseAddr(text)
		return err == nil && address.Unmap() == want
	})
}

const socketIDSize = 48

// diagRequest makes a struct inet_diag_req_v2 for TCP sockets in any state but TIME_WAIT.
func diagRequest(kind, flags int, family uint8, id []byte) *nl.NetlinkRequest {
	const timeWait = 1 << unix.BPF_TCP_TIME_WAIT
	request := nl.NewNetlinkRequest(kind, flags)
	request.AddRawData(append(binary.NativeEndian.AppendUint32([]byte{family, unix.IPPROTO_TCP, 0, 0}, ^uint32(timeWait)), id...))
	return request
}

func listSockets() ([]socket, error) {
	// These are offsets in a struct inet_diag_msg.
	const stateAt, idAt, localPortAt, remotePortAt, localAt, remoteAt, uidAt = 1, 4, 4, 6, 8, 24, 64
	var all []socket
	for family, size := range map[uint8]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		request := diagRequest(unix.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP, family, make([]byte, socketIDSize))
		answers, err := request.Execute(unix.NETLINK_SOCK_DIAG, unix.SOCK_DIAG_BY_FAMILY)
		if err != nil {
			return nil, fmt.Errorf("list this host's sockets: %w", err)
		}
		for _, answer := range answers {
			end := func(addressAt, portAt int) netip.AddrPort {
				address, _ := netip.AddrFromSlice(answer[addressAt:][:size]) // both sizes are valid
				return netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(answer[portAt:]))
			}
			all = append(all, socket{
				family, answer[stateAt] == unix.BPF_TCP_LISTEN, end(localAt, localPortAt), end(remoteAt, remotePortAt),
				binary.NativeEndian.Uint32(answer[uidAt:]), answer[idAt:][:socketIDSize],
			})
		}
	}
	return all, nil
}
