package protocol

import (
	"slices"
	"strings"
)

// Peers is a set of addresses, in order, with spaces between them. Each of a wide job's servers is sent
// thousands while its nodes wait, and one string costs far less to encode and decode than a list.
type Peers string

// PeersOf returns the set of some addresses.
func PeersOf(addresses ...string) Peers {
	return Peers(strings.Join(slices.Compact(slices.Sorted(slices.Values(addresses))), " "))
}

// List returns the addresses.
func (p Peers) List() []string { return strings.Fields(string(p)) }
