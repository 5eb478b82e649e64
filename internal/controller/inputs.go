package controller

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/chain"
)

// A job's input may be what another, which has ended, has yet to stage out. We
// look for such jobs at its setup, so that it waits without taking space, and
// again at its data_in. Jobs that end later are not waited for, or a busy
// directory could keep it waiting for ever. Only jobs that have run are waited
// for, and those wait for nobody, so there are no cycles.

// queueLimit is how long a job's setup waits for squeue.
const queueLimit = 20 * time.Second

var (
	onItsNodes = inPhase(buffer.Running)
	afterRun   = inPhase(buffer.Detaching, buffer.Finished, buffer.StagingOut, buffer.Unsaved, buffer.Held, buffer.Awaiting, buffer.Rescuing)
)

// A writer is a job whose stage-out may reach another's input.
type writer struct {
	api.Party
	record *buffer.Buffer
	// plainly means that the two overlap as they are written.
	plainly bool
}

// findAwaited returns the jobs whose stage-out must come before b's stage-in. Call it without the lock.
func (c *Controller) findAwaited(ctx context.Context, b *buffer.Buffer) (awaited []buffer.Awaited) {
	reads := b.Reads()
	if !reads.Any() {
		return nil
	}
	c.mu.Lock()
	writers, host := c.writers(b, reads), c.anyServer(b)
	c.mu.Unlock()
	if writers = c.withoutRunning(ctx, b, writers); len(writers) == 0 {
		return nil
	}
	query := api.OverlapQuery{Reader: api.Party{User: b.Owner, Places: reads}}
	for _, w := range writers {
		query.Writers = append(query.Writers, w.Party)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*api.OverlapLimit)
	defer cancel()
	answer, _ := c.ask(ctx, host, api.Errand{Overlaps: &query}) // without an answer, paths count as they are written
	mayWrite := map[buffer.ID]bool{}
	for _, o := range answer.Overlaps {
		mayWrite[o.ID] = o.MayWrite
	}
	for _, w := range writers {
		if trusted, overlaps := mayWrite[w.ID]; overlaps || w.plainly {
			// Anybody can name a path, so another user's hold counts only if that user may write there.
			trusted = trusted || w.User.UID == b.Owner.UID
			awaited = append(awaited, buffer.Awaited{ID: w.ID, ThroughHold: trusted && !independent(b, w.record)})
		}
	}
	return awaited
}

// writers returns the jobs that have run, have not saved everything, and may write what b reads.
func (c *Controller) writers(b *buffer.Buffer, reads buffer.Places) (found []writer) {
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

// withoutRunning leaves out the writers that are still running. Slurm may start
// a successor before it has called post_run for its predecessor, so it is asked.
func (c *Controller) withoutRunning(ctx context.Context, b *buffer.Buffer, writers []writer) []writer {
	var unsure []uint32
	for _, w := range writers {
		if id, _ := jobID(w.record); onItsNodes(w.record) && w.record.Slurm.Cluster != "" && !independent(b, w.record) {
			unsure = append(unsure, id)
		}
	}
	ended := map[uint32]bool{}
	if len(unsure) > 0 {
		ctx, cancel := context.WithTimeout(ctx, queueLimit)
		defer cancel()
		jobs, err := c.askAboutChains(ctx, api.ChainErrand{Jobs: unsure})
		if err != nil {
			slog.Warn("cannot ask Slurm whether the jobs that write a job's input have ended", "token", b.Name, "error", err)
		}
		for _, j := range jobs {
			ended[j.ID] = !j.Running()
		}
	}
	return slices.DeleteFunc(writers, func(w writer) bool {
		id, _ := jobID(w.record)
		return onItsNodes(w.record) && !ended[id] && w.record.Name != b.Name
	})
}

// independent is true of two tasks of one array. They often share a directory, and one's hold
// must not stop the rest. Tasks that run in turn are a chain, though.
func independent(b, other *buffer.Buffer) bool {
	return b.Slurm.Group != 0 && b.Slurm.Group == other.Slurm.Group && b.Name != other.Name && !b.Slurm.InTurn
}

// stageInWhenSaved is stageIn, after a second look for the jobs to wait for.
func (c *Controller) stageInWhenSaved(ctx context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	var b *buffer.Buffer
	c.mu.Lock()
	e, err := c.job(caller, r.Token)
	if err == nil && (!e.work.Want.StageIn || e.work.Phase == buffer.Failed) {
		b = e.saved
	}
	c.mu.Unlock()
	if b != nil {
		awaited := c.findAwaited(ctx, b)
		if ctx.Err() != nil {
			return api.Status{}, ctx.Err()
		}
		c.mu.Lock()
		if awaited = c.stillAwaited(slices.Concat(e.work.Awaits, awaited)); len(awaited) > 0 && beforeStageIn(e.work) {
			c.edit(e, func(b *buffer.Buffer) { b.Awaits = awaited })
		}
		c.mu.Unlock()
	}
	return c.stageIn(ctx, caller, r)
}

var beforeStageIn = inPhase(buffer.Queued, buffer.Creating, buffer.Ready, buffer.Failed)

// stillAwaited returns those of the jobs that still delay a stage-in, each once.
func (c *Controller) stillAwaited(awaited []buffer.Awaited) (left []buffer.Awaited) {
	seen := map[buffer.ID]bool{}
	for _, a := range awaited {
		if e := c.active[a.ID]; e != nil && e.work.Delays(a) && !seen[a.ID] {
			left, seen[a.ID] = append(left, a), true
		}
	}
	return left
}

// followAwaited ends the waits that are over, and says what the others are for.
func (c *Controller) followAwaited() {
	for _, e := range c.inOrder(func(b *buffer.Buffer) bool { return len(b.Awaits) > 0 }) {
		b := e.work
		left, reason := c.stillAwaited(b.Awaits), b.Reason
		if !beforeStageIn(b) {
			left = nil
		}
		if b.Phase != buffer.Failed && beforeStageIn(b) {
			reason = c.waitReason(b, left)
		}
		if len(left) != len(b.Awaits) || reason != b.Reason {
			c.edit(e, func(b *buffer.Buffer) { b.Awaits, b.Reason = left, reason })
		}
	}
}

// waitReason names the job, but none of its paths, since it may be another user's.
func (c *Controller) waitReason(b *buffer.Buffer, awaited []buffer.Awaited) string {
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
