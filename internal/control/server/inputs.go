package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler/slurm/chain"
)

// A job's input may be what another, which has ended, has yet to stage out. We
// look for such jobs at its setup, so that it waits without taking space, and
// again at its data_in. Jobs that end later are not waited for, or a busy
// directory could keep it waiting for ever. Only jobs that have run are waited
// for, and those wait for nobody, so there are no cycles.

const (
	// queueLimit is how long one listing of Slurm's queue is waited for.
	queueLimit = 20 * time.Second
	// longestListingRest bounds the time that setups leave to slurmctld between two listings.
	longestListingRest = 3 * time.Second
)

var (
	onItsNodes = inPhase(model.Running)
	afterRun   = inPhase(model.Detaching, model.Finished, model.StagingOut, model.Unsaved, model.Held, model.Awaiting, model.Rescuing)
)

// A writer is a job whose stage-out may reach another's input.
type writer struct {
	api.Party
	record *model.Buffer
	// plainly means that the two overlap as they are written.
	plainly bool
}

// findAwaited returns the jobs whose stage-out must come before b's stage-in. Call it without the lock.
func (c *Controller) findAwaited(ctx context.Context, b *model.Buffer) (awaited []model.Awaited) {
	reads := b.Reads()
	if !reads.Any() {
		return nil
	}
	writers := c.endedWriters(b, reads)
	if len(writers) == 0 {
		return nil
	}
	c.mu.Lock()
	host := c.anyServer(b)
	c.mu.Unlock()
	query := api.OverlapQuery{Reader: api.Party{User: b.Owner, Places: reads}}
	for _, w := range writers {
		query.Writers = append(query.Writers, w.Party)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*api.OverlapLimit)
	defer cancel()
	answer, _ := c.ask(ctx, host, api.HostRequest{Overlaps: &query}) // without an answer, paths count as they are written
	mayWrite := map[model.ID]bool{}
	for _, o := range answer.Overlaps {
		mayWrite[o.ID] = o.MayWrite
	}
	for _, w := range writers {
		if trusted, overlaps := mayWrite[w.ID]; overlaps || w.plainly {
			// Anybody can name a path, so another user's hold counts only if that user may write there.
			trusted = trusted || w.User.UID == b.Owner.UID
			awaited = append(awaited, model.Awaited{ID: w.ID, ThroughHold: trusted && !independent(b, w.record)})
		}
	}
	return awaited
}

// writers returns the jobs that have run, have not saved everything, and may write what b reads.
func (c *Controller) writers(b *model.Buffer, reads model.Places) (found []writer) {
	paths := chain.NewPathSet(reads.Paths)
	for _, e := range c.active {
		other := e.saved
		if other == nil || other.Persistent || !afterRun(other) && !onItsNodes(other) || !other.Ran() && other.HeldUntil.IsZero() {
			continue
		}
		w := writer{Party: api.Party{ID: other.ID, User: other.Owner, Places: other.Writes()}, record: other}
		_, w.plainly = paths.Overlap(w.Places.Paths)
		// Links and lists are followed only for the user's own jobs, so that a stranger's cannot cost anything.
		if w.plainly || w.Places.Any() && other.Owner.UID == b.Owner.UID {
			found = append(found, w)
		}
	}
	return found
}

// endedWriters leaves out the writers that are still running. Slurm may start
// a successor before it has called post_run for its predecessor, so it is asked.
func (c *Controller) endedWriters(b *model.Buffer, reads model.Places) []writer {
	look := func() []writer {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.writers(b, reads)
	}
	writers := look()
	var ended map[uint32]bool
	if slices.ContainsFunc(writers, func(w writer) bool { return runsUnderSlurm(w.record) && !independent(b, w.record) }) {
		ended = c.endedInSlurm()
		writers = look() // the listing leaves out a job whose post_run came meanwhile
	}
	return slices.DeleteFunc(writers, func(w writer) bool {
		id, _ := jobID(w.record)
		return onItsNodes(w.record) && !ended[id] && w.record.Name != b.Name
	})
}

func runsUnderSlurm(b *model.Buffer) bool { return onItsNodes(b) && b.Slurm.Cluster != "" }

// An endedListing is the latest answer of endedInSlurm.
type endedListing struct {
	sync.Mutex
	started, next time.Time
	jobs          map[uint32]bool
}

// endedInSlurm returns the jobs that are running by our records, but not by Slurm's.
// Slurm sets up many jobs at once, and sends its whole queue each time, so callers share a listing.
func (c *Controller) endedInSlurm() map[uint32]bool {
	asked, l := time.Now(), &c.chains.ended
	l.Lock()
	defer l.Unlock()
	if l.started.After(asked) {
		return l.jobs
	}
	wait.Sleep(c.life, time.Until(l.next))
	l.started, l.jobs = time.Now(), map[uint32]bool{}
	var running []uint32
	c.mu.Lock()
	for _, e := range c.active {
		if e.saved != nil && runsUnderSlurm(e.saved) {
			id, _ := jobID(e.saved)
			running = append(running, id)
		}
	}
	c.mu.Unlock()
	if len(running) == 0 {
		return l.jobs
	}
	ctx, cancel := context.WithTimeout(c.life, queueLimit)
	defer cancel()
	jobs, err := c.askAboutChains(ctx, api.ChainRequest{Jobs: running})
	if err != nil {
		slog.Warn("cannot ask Slurm whether the jobs that write a job's input have ended", "error", err)
	}
	for _, j := range jobs {
		l.jobs[j.ID] = !j.Running() && slices.Contains(running, j.ID) // an array's id lists its pending tasks too
	}
	l.next = time.Now().Add(min(3*time.Since(l.started), longestListingRest))
	return l.jobs
}

// independent is true of two tasks of one array. They often share a directory, and one's hold
// must not stop the rest. Tasks that run in turn are a chain, though.
func independent(b, other *model.Buffer) bool {
	return b.Slurm.Group != 0 && b.Slurm.Group == other.Slurm.Group && b.Name != other.Name && !b.Slurm.InTurn
}

// stageInWhenSaved is stageIn, after a second look for the jobs to wait for.
func (c *Controller) stageInWhenSaved(ctx context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	var b *model.Buffer
	c.mu.Lock()
	e, err := c.job(caller, r.Token)
	if err == nil && (!e.work.Want.StageIn || e.work.Phase == model.Failed) {
		b = e.saved
	}
	c.mu.Unlock()
	if b != nil {
		awaited := c.findAwaited(ctx, b)
		if ctx.Err() != nil {
			return api.Status{}, ctx.Err()
		}
		c.mu.Lock()
		awaited = c.stillAwaited(slices.Concat(e.work.Awaits, awaited))
		if len(awaited) > 0 && beforeStageIn(e.work) {
			c.edit(e, func(b *model.Buffer) { b.Awaits = awaited })
		}
		c.mu.Unlock()
	}
	return c.stageIn(ctx, caller, r)
}

var beforeStageIn = inPhase(model.Queued, model.Creating, model.Ready, model.Failed)

// stillAwaited returns those of the jobs that still delay a stage-in, each once.
func (c *Controller) stillAwaited(awaited []model.Awaited) (left []model.Awaited) {
	seen := map[model.ID]bool{}
	for _, a := range awaited {
		if e := c.active[a.ID]; e != nil && e.work.Delays(a) && !seen[a.ID] {
			left, seen[a.ID] = append(left, a), true
		}
	}
	return left
}

// followAwaited ends the waits that are over, and says what the others are for.
func (c *Controller) followAwaited() {
	for _, e := range c.inOrder(func(b *model.Buffer) bool { return len(b.Awaits) > 0 }) {
		b := e.work
		left, reason := c.stillAwaited(b.Awaits), b.Reason
		if !beforeStageIn(b) {
			left = nil
		}
		if b.Phase != model.Failed && beforeStageIn(b) {
			reason = c.waitReason(b, left)
		}
		if len(left) != len(b.Awaits) || reason != b.Reason {
			c.edit(e, func(b *model.Buffer) { b.Awaits, b.Reason = left, reason })
		}
	}
}

// waitReason names the job, but none of its paths, since it may be another user's.
func (c *Controller) waitReason(b *model.Buffer, awaited []model.Awaited) string {
	if len(awaited) == 0 {
		return ""
	}
	other := c.active[awaited[0].ID].work
	name := other.Name
	if name == b.Name {
		name = other.UniqueName()
	}
	reason := fmt.Sprintf("waiting for job %s to save its results, which go where this job's input comes from", name)
	switch {
	case other.HeldUntil.IsZero():
	case other.Owner.UID == b.Owner.UID:
		reason += fmt.Sprintf("; its buffer is held, so run dacctl retry %s, or rescue or discard it", name)
	default:
		reason += "; its buffer is held until its owner settles it"
	}
	return reason
}
