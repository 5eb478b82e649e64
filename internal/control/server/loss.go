package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// flushDelay is twice the time that Linux keeps a write in memory by default.
const flushDelay = time.Minute

// takeBoot marks the buffers whose last writes a restarted server may have lost.
func (c *Controller) takeBoot(h *model.Host, boot string) {
	if boot == "" || boot == h.Boot {
		return
	}
	restarted := h.Boot != ""
	h.Boot = boot
	c.putHost(h)
	go c.confirmBoot(h.Name, boot, c.committed)
	for _, e := range c.active {
		if pool, _ := c.pool(e.work.Pool); restarted && pool.ForgetsWrites && e.work.ServerRestarted(h.Name, time.Now()) {
			c.marked(e)
		}
	}
}

// marked takes the steps that follow from a new mark.
func (c *Controller) marked(e *entry) {
	c.touch(e)
	c.reconcile(e)
	c.passOnLoss(e)
}

// markAttached marks the persistent buffers that a job could write, when a node has failed to send its last writes.
func (c *Controller) markAttached(job *model.Buffer, node string, affected func(Pool) bool) {
	loss := fmt.Sprintf("the servers did not confirm the last writes of job %s on %s", job.Name, node)
	for _, used := range c.writable(job) {
		if pool, _ := c.pool(used.work.Pool); affected(pool) && used.work.Mark(loss, time.Now()) {
			c.marked(used)
		}
	}
}

// writable returns the persistent buffers that a job may write to.
func (c *Controller) writable(job *model.Buffer) (entries []*entry) {
	for _, use := range job.Uses {
		if used := c.active[use.ID]; used != nil && use.Guest != model.GuestRead {
			entries = append(entries, used)
		}
	}
	return entries
}

// confirmBoot lets a restarted server serve again once the marks are stored, and the copies have been
// told of them. Any sooner, a copy could read zeros for the lost writes and put them over a good file.
func (c *Controller) confirmBoot(host, boot string, committed <-chan struct{}) {
	select {
	case <-committed:
	case <-c.life.Done():
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.hosts[host]; h == nil || h.Boot != boot {
		return
	}
	c.storedBoots[host] = boot
	if l := c.links[host]; l != nil {
		l.unsent.Boot = boot
		l.news.Set()
	}
}

// passOnLoss gives a persistent buffer's mark, or the lack of one, to the jobs that attach it.
func (c *Controller) passOnLoss(e *entry) {
	if !e.work.Persistent {
		return
	}
	attaches := func(b *model.Buffer) bool {
		return slices.ContainsFunc(b.Uses, func(u model.Use) bool { return u.ID == e.work.ID })
	}
	for _, job := range c.inOrder(attaches) {
		c.edit(job, func(b *model.Buffer) { b.InheritLoss(e.work.ID, e.work.PossibleLoss, time.Now(), c.Hold) })
	}
}

// trackWrites notes which buffers e's job or copies may be writing to. That is stored
// no later than the order which starts the writing.
func (c *Controller) trackWrites(e *entry) {
	writing := e.work.Writing()
	if !writing && !e.writing {
		return
	}
	e.writing = writing
	for _, w := range append(c.writable(e.work), e) {
		w.written = time.Now()
		if w.work.Flushed {
			w.work.Flushed = false
			c.touch(w)
		}
	}
	// The job may have copied or computed from damaged data into another buffer.
	if job := e.work; !writing && job.Ran() && job.Loss() != "" {
		for _, used := range c.writable(job) {
			if used.work.PossibleLoss == "" && used.work.Mark("job "+job.Name+" could write to it from data that may be incomplete", time.Now()) {
				c.marked(used)
			}
		}
	}
}

// noteFlushes finds the buffers whose servers have all outlived their last write by flushDelay.
func (c *Controller) noteFlushes() {
	for _, e := range c.active {
		b := e.work
		if b.Flushed || b.Volume == nil || e.writing || b.Phase == model.Erasing {
			continue
		}
		flushedAt := later(e.written, c.started).Add(flushDelay)
		unsure := func(s model.Slice) bool { return c.surveys[s.Host] == nil || c.surveys[s.Host].at.Before(flushedAt) }
		writes := func(job *entry) bool {
			return job.writing && slices.Contains(c.writable(job.work), e)
		}
		if pool, _ := c.pool(b.Pool); pool.ForgetsWrites && !slices.ContainsFunc(b.Volume.Slices, unsure) &&
			(!b.Persistent || !slices.ContainsFunc(c.users(b.ID), writes)) {
			b.Flushed = true
			c.touch(e)
		}
	}
}

// Flush is for a daemon that is Idle, and whose buffers all lie on its own host. It reports
// whether nothing was left to do. Otherwise it calls flush, and puts the result on record.
func (c *Controller) Flush(flush func() error) (done bool) {
	began := time.Now()
	c.mu.Lock()
	unflushed := c.inOrder(func(b *model.Buffer) bool { return b.Volume != nil && !b.Flushed })
	c.mu.Unlock()
	if len(unflushed) == 0 {
		return true
	}
	if err := flush(); err != nil {
		slog.Error("cannot flush the buffers", "error", err)
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range unflushed {
		if e.written.Before(began) {
			c.edit(e, func(b *model.Buffer) { b.Flushed = true })
		}
	}
	return false
}

func (c *Controller) accept(ctx context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			e, err := c.findOwn(caller, r.Name)
			switch {
			case err != nil:
				return nil, err
			case caller.UID != e.work.Owner.UID && !c.isOperator(caller):
				return nil, api.Denied("only its owner can accept the data of %s", e.work.Name)
			case e.work.Phase == model.Failed:
				return nil, stopped(e.work)
			case e.work.Loss() != "" && e.work.Phase != model.Released:
				c.auditBuffer(&caller, "accept", e.work, e.work.Loss())
				c.edit(e, func(b *model.Buffer) { b.Accept(time.Now(), c.Hold) })
				c.passOnLoss(e)
			}
			return e, nil
		},
		// A copy that began under the mark replaces nothing, so it may yet fail.
		settled: not(inPhase(model.StagingOut, model.Rescuing)),
	})
}

// lossFlaws finds the buffers whose owners have yet to accept their data.
func (c *Controller) lossFlaws() (flaws []flaw) {
	for _, e := range c.inOrder(func(b *model.Buffer) bool { return b.PossibleLoss != "" && (b.Persistent || b.Saves()) }) {
		if b := e.work; b.Phase != model.Failed && b.Phase != model.Erasing {
			flaws = append(flaws, flaw{Finding: api.Finding{
				Check: "data", Problem: b.UniqueName() + " may be incomplete: " + b.PossibleLoss,
				Fix: "its owner checks the data, and then runs: dacctl accept " + b.UniqueName(),
			}})
		}
	}
	return flaws
}
