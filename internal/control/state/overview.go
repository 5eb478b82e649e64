package state

import (
	"cmp"
	"maps"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// recentlyReleased is how many released buffers an overview has.
const recentlyReleased = 12

// Overview returns what the status page and the metrics show.
func (c *Core) Overview() api.Overview {
	o := api.Overview{Time: c.now, Leader: c.Self, Pools: c.view.Pools, Hosts: c.HostStatuses(), Totals: c.totals}
	o.Totals.Steps, o.Totals.Phases = maps.Clone(c.totals.Steps), maps.Clone(c.totals.Phases)
	sizes := map[model.DriveID]map[int32]model.Size{}
	for id := range c.drives {
		sizes[id] = map[int32]model.Size{}
	}
	recent := c.history[max(len(c.history)-recentlyReleased, 0):]
	for _, e := range slices.AppendSeq(slices.Clone(recent), maps.Values(c.active)) {
		if e.saved == nil || isSpare(e.saved) {
			continue
		}
		s := c.fullStatus(e)
		// Neither the page nor the metrics use these, and they can be large.
		s.Request = model.Request{}
		s.Environment = nil
		s.Moves, s.Datasets = nil, nil
		s.Nodes = nil
		s.Drives, s.Report.Drives = nil, nil
		o.Buffers = append(o.Buffers, s)
		if v := e.saved.Volume; v != nil {
			for _, slice := range v.All() {
				if on := sizes[slice.Drive]; on != nil {
					on[s.Serial] += slice.Size
				}
			}
		}
	}
	slices.SortFunc(o.Buffers, func(a, b api.Status) int { return cmp.Compare(a.Serial, b.Serial) })
	l := c.ledger()
	for id, d := range c.drives {
		o.Drives = append(o.Drives, api.DriveLoad{DriveStatus: c.driveState(l, d), Shares: sizes[id], IO: c.driveIO[id]})
	}
	slices.SortFunc(o.Drives, func(a, b api.DriveLoad) int { return compareDrives(a.DriveStatus, b.DriveStatus) })
	return o
}
