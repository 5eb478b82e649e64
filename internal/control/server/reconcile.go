package server

import (
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// edit changes a working record, and takes the steps that follow from that.
// A released record is final.
func (c *Controller) edit(e *entry, change func(*model.Buffer)) {
	if e.work.Phase == model.Released {
		return
	}
	change(e.work)
	c.touch(e)
	c.reconcile(e)
}

func (c *Controller) touch(e *entry) {
	e.edits, e.touched = e.edits+1, time.Now()
	c.dirty[e.work.ID] = e
	c.edited.Set()
}

func (c *Controller) reconcileAll() {
	for _, e := range c.active {
		c.reconcile(e)
	}
	c.edited.Set()
}

// reconcile advances one buffer, and sets its timer for the next limit or end of a hold.
func (c *Controller) reconcile(e *entry) {
	now := time.Now()
	clock := alarm{now: now}
	for moved := true; moved; {
		clock.next = time.Time{}
		moved = c.enforceLimits(e, &clock)
		action, step := e.work.Current()
		if e.work.Advance(now, c.Hold) {
			if step.Over() && step.Transfer == nil {
				step.Transfer = e.progress[api.TaskID{Buffer: e.work.ID, Action: action, Attempt: step.Attempt}] // how far an interrupted copy got
			}
			moved = true
		}
		if moved {
			c.touch(e)
		}
	}
	c.trackWrites(e)
	if due := e.work.Due(); !due.IsZero() {
		clock.passed(due)
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	if !clock.next.IsZero() {
		e.timer = time.AfterFunc(clock.next.Sub(now), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reconcile(e)
		})
	}
}
