package server

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// undoCreations destroys the persistent buffers that Slurm has made for a job whose setup is refused.
// Slurm makes them before it shows us the script, so they would otherwise stay, and never expire.
func (c *Controller) undoCreations(caller api.Caller, uid uint32, names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		e := c.latest(name, true)
		if e != nil && e.work.Live() && e.work.AwaitsScript && e.work.Owner.UID == uid && !c.everUsed(e.work) {
			c.auditBuffer(&caller, "destroy", e.work, "the job that asked for it was refused")
			c.edit(e, func(b *model.Buffer) { b.Want.Teardown = true })
		}
	}
}

// everUsed reports whether anything may have been put in a persistent buffer.
func (c *Controller) everUsed(b *model.Buffer) bool {
	// History may have forgotten the jobs that used it.
	forgotten := time.Since(b.Created) > cmp.Or(c.History, historyAge) || len(c.history) >= historyCount && b.Created.Before(c.history[0].work.Released)
	if forgotten || len(b.Moves) > 0 || len(b.Shares) > 0 {
		return true
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(c.history), maps.Values(c.active)), func(job *entry) bool {
		return slices.ContainsFunc(job.work.Uses, func(u model.Use) bool { return u.ID == b.ID })
	})
}
