package server

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// An alarm remembers the earliest of the deadlines that have not passed.
type alarm struct{ now, next time.Time }

func (a *alarm) passed(deadline time.Time) bool {
	if !a.now.Before(deadline) {
		return true
	}
	if a.next.IsZero() || deadline.Before(a.next) {
		a.next = deadline
	}
	return false
}

// enforceLimits answers for hosts, and for a dacctl, that have been silent too long,
// and ends a persistent buffer that has expired.
func (c *Controller) enforceLimits(e *entry, clock *alarm) (changed bool) {
	b := e.work
	unkept := strings.HasPrefix(b.Name, api.RunPrefix) && !b.Persistent && e.keepers == 0
	if unkept && !b.Want.Teardown && clock.passed(e.keptUntil.Add(c.AbandonLimit)) {
		b.Want.Teardown, changed = true, true
		if b.Ended.IsZero() {
			b.Ended = e.keptUntil
		}
	}
	if !b.Expires.IsZero() && !b.Want.Teardown && clock.passed(b.Expires) {
		changed = c.expire(b, clock.now) || changed
	}
	if since, absent := c.absent[b.Mover]; absent {
		for _, m := range b.Moves {
			if m.State == model.MoveRunning && clock.passed(since.Add(c.AbsenceLimit)) {
				changed = b.RecordMove(m.ID, model.Outcome{Error: "the dacd of " + b.Mover + " is not connected; start it"}, clock.now)
			}
		}
	}
	action, _ := b.Current()
	for _, action := range []model.Action{action, model.Grow, model.Notify} {
		if step := b.Steps[action]; step != nil && !step.Over() {
			changed = c.limitStep(b, action, clock) || changed
		}
	}
	return changed
}

// expire waits for the jobs that use a persistent buffer, held ones too.
func (c *Controller) expire(b *model.Buffer, now time.Time) (changed bool) {
	jobs := c.users(b.ID)
	if len(jobs) == 0 {
		b.Reason, b.ErrorFile = "", c.lastErrorFile(b)
		b.Expire(now, c.Hold)
		return b.Want.Teardown
	}
	was := b.Reason
	if held := slices.IndexFunc(jobs, func(job *entry) bool { return job.work.Phase == model.Held }); held >= 0 {
		b.Reason = "it has expired, and is held with the unsaved results of " + jobs[held].work.UniqueName()
	}
	return b.Reason != was
}

// briefLimit bounds the steps that only inform, which must not keep a job in Slurm's queue.
const briefLimit = time.Minute

// undoLimit is enough to put back a very large file. A host that is absent or stalls is given up much sooner.
const undoLimit = time.Hour

func (c *Controller) limitStep(b *model.Buffer, action model.Action, clock *alarm) (changed bool) {
	step := b.Steps[action]
	giveUp := func(host string, o model.Outcome) {
		if action == model.Erase {
			// It goes on, since the space is not free until it is done; only its callers stop waiting.
			changed, step.Overdue = changed || !step.Overdue, true
			return
		}
		pool, _ := c.pool(b.Pool)
		o.Outage, o.Unflushed = true, action == model.Detach && pool.CachesWrites && b.Volume != nil
		changed = b.Record(action, step.Attempt, host, o, clock.now) || changed
		if action == model.Detach && b.Ran() {
			c.markAttached(b, host, func(p Pool) bool { return p.CachesWrites })
		}
	}
	// A node without its dacd may still run the job. By the linger limit, Slurm has killed that.
	var earliest time.Time
	if action == model.Detach && !b.Hurried() {
		earliest = step.Started.Add(c.Site.LingerLimit)
	}
	if action == model.Await || action == model.Unswap || step.Undoes {
		for _, host := range slices.Clone(step.Pending) {
			if c.hosts[host] == nil {
				giveUp(host, model.Outcome{Error: "it has left the cluster"})
			}
		}
	}
	for host, since := range c.absent {
		if slices.Contains(step.Pending, host) && clock.passed(later(since.Add(c.AbsenceLimit), earliest)) {
			giveUp(host, model.Outcome{Error: "its dacd is not connected; start it", Lingering: action == model.Await, Swapping: b.NodeDevices.Swap > 0})
		}
	}
	// Copies have no limit here: their hosts end them for lack of progress.
	limit := map[model.Action]time.Duration{
		model.Create: c.StepLimit, model.Grow: c.StepLimit, model.Erase: c.StepLimit, model.Await: c.StepLimit,
		model.Unswap: c.StepLimit, model.Attach: c.StepLimit, model.Detach: c.StepLimit + c.Site.LingerLimit,
	}[action]
	if action == model.Notify || action == model.StageOut && !b.Saves() {
		limit = briefLimit
	} else if step.Undoes {
		limit = undoLimit
	}
	if limit > 0 && clock.passed(later(step.Started, c.started).Add(limit)) {
		for _, host := range slices.Clone(step.Pending) {
			giveUp(host, model.Outcome{
				Error: fmt.Sprintf("no answer within %s; see its dacd's log", limit),
				// A node that is up and silent may still be running the job.
				Lingering: action == model.Detach || action == model.Await,
				Swapping:  b.NodeDevices.Swap > 0,
			})
		}
	}
	return changed
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
