package state

import (
	"slices"
	"time"

	"dataaccelerator/internal/model"
)

// findSpare returns a ready spare that is as good for a buffer as the best slices, and its slices as they must become.
// A buffer takes its spare's identity, which names the volume on its servers. So it must not be on record under another.
func (r *round) findSpare(e *entry, pool Pool, best []model.Slice) (found *entry, fitted []model.Slice) {
	b := e.work
	if len(r.spares) == 0 || e.saved != nil || !mayHaveSpare(b) {
		return nil, nil
	}
	if b.Persistent && r.commitsReplacement() {
		return nil, nil // that job is written first, and may name it
	}
	all := r.yielding()
	for i, spare := range all {
		if !r.isReady(spare) || spare.work.Pool != pool.Name {
			continue
		}
		others := slices.Delete(slices.Clone(all), i, i+1)
		fit := r.ledger.withSpares(others).drives(pool, anyHost).Fit(spare.work.Volume.Slices, best, requestOf(b, b.Capacity))
		// The largest needs the least stretching.
		if fit != nil && (found == nil || spare.work.Capacity > found.work.Capacity) {
			found, fitted = spare, fit
		}
	}
	return found, fitted
}

// commitsReplacement reports whether the next commit has a buffer that is being placed again.
func (c *Core) commitsReplacement() bool {
	for _, e := range c.commits.buffers {
		if e.saved != nil && e.saved.Replacing {
			return true
		}
	}
	return false
}

func mayHaveSpare(b *model.Buffer) bool {
	return !b.Request.Job.WholeDrives() && b.NodeDevices.Slices() == 0
}

func (c *Core) isReady(spare *entry) bool {
	away := func(host string) bool { return !c.surveyed(host) }
	return spare.saved != nil && spare.saved.Phase == model.Ready && spare.work.Phase == model.Ready &&
		len(spare.calls) == 0 && !slices.ContainsFunc(spare.work.Volume.Hosts(), away)
}

// succeed puts a new buffer in a spare's place. One write then replaces the one record with the other,
// so no crash can leave the slices with both or with neither.
func (c *Core) succeed(e, spare *entry) {
	b := e.work
	was, wasName := b.ID, b.UniqueName()
	b.ID = spare.work.ID
	delete(c.active, was)
	delete(c.commits.buffers, was)
	c.active[b.ID] = e
	c.touch(e)
	delete(c.spares, spare)
	c.unname(spare)
	c.timers.set(spare, time.Time{})
	// Only what waits for the same commit can know of the first identity.
	for i, event := range c.commits.events {
		if event.Object == wasName {
			c.commits.events[i].Object = b.UniqueName()
		}
	}
	for _, job := range c.commits.buffers {
		job.work.Rename(was, b.ID)
	}
	c.stock.pause(c.now.Add(handoverPause))
}
