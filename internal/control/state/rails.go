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
		chooser := railChooser{first: int(crc32.ChecksumIEEE([]byte(v.ID)) >> 8), assigned: map[string]int{}}
		for i := range all {
			s := &all[i]
			d := c.drives[s.Drive]
			if d != nil && d.NUMA >= 0 {
				s.NUMA = new(d.NUMA)
			}
			s.Failed = s.Drive != "" && (d == nil || d.Fault != "")
			missing := d != nil && d.Missing
			v.Damaged = v.Damaged || s.Failed || missing
			if h := c.hosts[s.Host]; h != nil {
				s.Address = chooser.next(h.HostFacts, s.NUMA)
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

// A railChooser assigns one volume's slices to their servers' rails, in turn.
// Growth changes no earlier slice's rail.
type railChooser struct {
	// first differs between volumes, so that those of one slice spread too.
	first int
	// assigned counts slices by the first address of the rails that they could use.
	assigned map[string]int
}

func (d railChooser) next(h model.HostFacts, zone *int) string {
	rails := slices.DeleteFunc(slices.Clone(h.Rails), func(r model.Rail) bool { return zone == nil || r.NUMA != *zone })
	if len(rails) == 0 {
		rails = h.Rails
	}
	if len(rails) == 0 {
		return h.Address
	}
	turn := d.first + d.assigned[rails[0].Address]
	d.assigned[rails[0].Address]++
	return rails[turn%len(rails)].Address
}
