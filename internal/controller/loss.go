package controller

import (
	"context"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// flushDelay is twice the time that Linux keeps a write in memory by default.
const flushDelay = time.Minute

// takeBoot marks the buffers whose last writes a restarted server may have lost.
func (c *Controller) takeBoot(h *buffer.Host, boot string) {
	if boot == "" || boot == h.Boot {
		return
	}
	restarted := h.Boot != ""
	h.Boot = boot
	c.putHost(h)
	go c.confirmBoot(h.Name, boot, c.committed)
	for _, e := range c.active {
		if pool, _ := c.pool(e.work.Pool); restarted && pool.ForgetsWrites && e.work.ServerRestarted(h.Name, time.Now()) {
			c.touch(e)
			c.reconcile(e)
			c.passOnLoss(e)
		}
	}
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
	attaches := func(b *buffer.Buffer) bool {
		return slices.ContainsFunc(b.Uses, func(u buffer.Use) bool { return u.ID == e.work.ID })
	}
	for _, job := range c.inOrder(attaches) {
		c.edit(job, func(b *buffer.Buffer) { b.InheritLoss(e.work.ID, e.work.PossibleLoss, time.Now()) })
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
	written := []*entry{e}
	for _, use := range e.work.Uses {
		if used := c.active[use.ID]; used != nil && use.Guest != buffer.GuestRead {
			written = append(written, used)
		}
	}
	for _, w := range written {
		w.written = time.Now()
		if w.work.Flushed {
			w.work.Flushed = false
			c.touch(w)
		}
	}
}

// noteFlushes finds the buffers whose servers have all outlived their last write by flushDelay.
func (c *Controller) noteFlushes() {
	for _, e := range c.active {
		b := e.work
		if b.Flushed || b.Volume == nil || e.writing || b.Phase == buffer.Erasing {
			continue
		}
		flushedAt := later(e.written, c.started).Add(flushDelay)
		unsure := func(s buffer.Slice) bool { return c.surveys[s.Host] == nil || c.surveys[s.Host].at.Before(flushedAt) }
		writes := func(job *entry) bool {
			return job.writing && slices.ContainsFunc(job.work.Uses, func(u buffer.Use) bool { return u.ID == b.ID && u.Guest != buffer.GuestRead })
		}
		if pool, _ := c.pool(b.Pool); pool.ForgetsWrites && !slices.ContainsFunc(b.Volume.Slices, unsure) &&
			(!b.Persistent || !slices.ContainsFunc(c.users(b.ID), writes)) {
			b.Flushed = true
			c.touch(e)
		}
	}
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
			case e.work.Phase == buffer.Failed:
				return nil, stopped(e.work)
			case e.work.Loss() != "" && e.work.Phase != buffer.Released:
				c.auditBuffer(&caller, "accept", e.work, e.work.Loss())
				c.edit(e, (*buffer.Buffer).Accept)
				c.passOnLoss(e)
			}
			return e, nil
		},
		// A copy that began under the mark replaces nothing, so it may yet fail.
		settled: not(inPhase(buffer.StagingOut, buffer.Rescuing)),
	})
}

// lossFlaws finds the buffers whose owners have yet to accept their data.
func (c *Controller) lossFlaws() (flaws []flaw) {
	for _, e := range c.inOrder(func(b *buffer.Buffer) bool { return b.PossibleLoss != "" && (b.Persistent || b.Saves()) }) {
		if b := e.work; b.Phase != buffer.Failed && b.Phase != buffer.Erasing {
			flaws = append(flaws, flaw{Finding: api.Finding{
				Check: "data", Problem: b.UniqueName() + " may be incomplete: " + b.PossibleLoss,
				Fix: "its owner checks the data, and then runs: dacctl accept " + b.UniqueName(),
			}})
		}
	}
	return flaws
}
