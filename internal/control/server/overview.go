package server

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// recentlyReleased is how many of those an overview has.
const recentlyReleased = 12

func (c *Controller) overview(_ context.Context, caller api.Caller, _ api.Empty) (api.Overview, error) {
	ownDaemon := caller.Host == c.Self && int(caller.UID) == os.Geteuid()
	if err := c.RequireAdmin(caller); err != nil && !ownDaemon {
		return api.Overview{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	o := api.Overview{Time: time.Now(), Leader: c.Self, Pools: c.view.Pools, Hosts: c.hostStatuses(), Totals: c.totals}
	o.Totals.Steps, o.Totals.Phases = maps.Clone(c.totals.Steps), maps.Clone(c.totals.Phases)
	shares := map[model.DriveID]map[int32]model.Size{}
	for id := range c.drives {
		shares[id] = map[int32]model.Size{}
	}
	for _, e := range slices.AppendSeq(slices.Clone(c.history[max(len(c.history)-recentlyReleased, 0):]), maps.Values(c.active)) {
		if e.saved == nil {
			continue
		}
		s := c.fullStatus(e)
		s.Request, s.Environment, s.Moves, s.Drives, s.Nodes, s.Report.Drives = model.Request{}, nil, nil, nil, nil, nil
		o.Buffers = append(o.Buffers, s)
		if v := e.saved.Volume; v != nil {
			for _, slice := range v.All() {
				if on := shares[slice.Drive]; on != nil {
					on[s.Serial] += slice.Size
				}
			}
		}
	}
	slices.SortFunc(o.Buffers, func(a, b api.Status) int { return cmp.Compare(a.Serial, b.Serial) })
	l := c.ledger()
	for id, d := range c.drives {
		o.Drives = append(o.Drives, api.DriveLoad{DriveStatus: c.driveState(l, d), Shares: shares[id], IO: c.driveIO[id]})
	}
	slices.SortFunc(o.Drives, func(a, b api.DriveLoad) int { return compareDrives(a.DriveStatus, b.DriveStatus) })
	return o, nil
}
