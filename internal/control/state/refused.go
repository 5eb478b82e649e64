package state

import (
	"maps"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// UndoCreations destroys the persistent buffers that the scheduler has made for a job whose setup is refused.
// It makes them before it shows us the script, so they would otherwise stay, and never expire.
type UndoCreations struct {
	UID   uint32
	Names []string
}

func (r UndoCreations) start(c *Core, caller api.Caller) (wait, error) {
	if err := c.RequireActsFor(caller, r.UID); err != nil {
		return wait{}, err
	}
	for _, name := range r.Names {
		e := c.latest(name, true)
		if e != nil && e.work.Live() && e.work.AwaitsScript && e.work.Owner.UID == r.UID && !c.everUsed(e.work) {
			c.auditBuffer(&caller, "destroy", e.work, "the job that asked for it was refused")
			c.edit(e, func(b *model.Buffer) { b.Want.Teardown = true })
		}
	}
	return wait{}, nil
}

// everUsed reports whether anything may have been put in a persistent buffer.
func (c *Core) everUsed(b *model.Buffer) bool {
	// History may have forgotten the jobs that used it.
	tooOld := c.now.Sub(b.Created) > c.historyAge()
	crowdedOut := c.historyIsFull() && b.Created.Before(c.history[0].work.Released)
	if tooOld || crowdedOut || len(b.Moves) > 0 || len(b.Shares) > 0 {
		return true
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(c.history), maps.Values(c.active)), func(job *entry) bool {
		return uses(job.work, b.ID)
	})
}
