package state

import (
	"container/heap"
	"time"

	"dataaccelerator/internal/model"
)

// A timer has an entry reconciled at a time. Without an entry, everything is reviewed.
type timer struct {
	at    time.Time
	entry *entry
}

// stale is true once the entry has been given another deadline.
func (t timer) stale() bool { return t.entry != nil && !t.entry.due.Equal(t.at) }

// timers is a heap, with the earliest first.
type timers []timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].at.Before(h[j].at) }
func (h timers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timers) Push(t any)        { *h = append(*h, t.(timer)) }

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = timer{}
	*h = (*h)[:last]
	return t
}

// first returns the earliest time that still stands, or zero.
func (h *timers) first() time.Time {
	for len(*h) > 0 && (*h)[0].stale() {
		heap.Pop(h)
	}
	if len(*h) == 0 {
		return time.Time{}
	}
	return (*h)[0].at
}

// set replaces an entry's deadline. Zero means none.
func (h *timers) set(e *entry, at time.Time) {
	if e.due.Equal(at) {
		return
	}
	e.due = at
	if !at.IsZero() {
		heap.Push(h, timer{at, e})
	}
}

func (c *Core) reviewAt(at time.Time) { heap.Push(&c.timers, timer{at: at}) }

func (c *Core) fireTimers() {
	review := false
	for c.passed(c.timers.first()) {
		e := heap.Pop(&c.timers).(timer).entry
		if e == nil {
			review = true
			continue
		}
		e.due = time.Time{}
		c.reconcile(e)
	}
	if review {
		c.review()
	}
}

// passed is false of the zero time, which means never.
func (c *Core) passed(deadline time.Time) bool { return !deadline.IsZero() && !c.now.Before(deadline) }

func (c *Core) nextDeadline() time.Time {
	next := model.Earlier(c.timers.first(), c.bandwidth.due)
	if c.commits.writing == nil { // otherwise the store's answer comes first
		next = model.Earlier(model.Earlier(next, c.forgettingDue()), c.stock.due)
	}
	return next
}
