package state

import (
	"hash/crc32"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// addressed returns v with each slice's present address, NUMA zone and health.
func (c *Core) addressed(stored *model.Volume) protocol.Volume {
	v := protocol.VolumeOf(*stored)
	for _, all := range [][]protocol.Slice{v.Slices, v.Raw} {
		dealer := railDealer{first: int(crc32.ChecksumIEEE([]byte(v.ID)) >> 8), dealt: map[string]int{}}
		for i := range all {
			s := &all[i]
			d := c.drives[s.Drive]
			if d != nil && d.NUMA >= 0 {
				s.NUMA = new(d.NUMA)
			}
			s.Failed = s.Drive != "" && (d == nil || d.Fault != "")
			v.Damaged = v.Damaged || s.Failed || d != nil && d.Missing
			if h := c.hosts[s.Host]; h != nil {
				s.Address = dealer.next(h.HostFacts, s.NUMA)
			}
		}
	}
	if kind, known := c.Managers[v.Backend]; known && v.Manager != nil {
		if h := c.hosts[v.Manager.Host]; h != nil {
			v.Manager.Addresses = kind.Addresses(h.HostFacts)
		}
	}
	return v
}

// A railDealer deals one volume's slices, in order, to their servers' rails.
// Growth changes no earlier slice's rail.
type railDealer struct {
	// first differs between volumes, so that those of one slice spread too.
	first int
	// dealt counts slices by the first address of the rails that they could use.
	dealt map[string]int
}

func (d railDealer) next(h model.HostFacts, zone *int) string {
	rails := slices.DeleteFunc(slices.Clone(h.Rails), func(r model.Rail) bool { return zone == nil || r.NUMA != *zone })
	if len(rails) == 0 {
		rails = h.Rails
	}
	if len(rails) == 0 {
		return h.Address
	}
	turn := d.first + d.dealt[rails[0].Address]
	d.dealt[rails[0].Address]++
	return rails[turn%len(rails)].Address
}
