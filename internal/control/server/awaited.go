package server

import (
	"context"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// A job's input may be what another, which has ended, has yet to stage out. We
// look for such jobs at its setup, so that it waits without taking space, and
// again at its stage-in. Jobs that end later are not waited for, or a busy
// directory could keep it waiting for ever. Only jobs that have run are waited
// for, and those wait for nobody, so there are no cycles.

// findAwaited returns the jobs whose stage-out must come before b's stage-in.
func (c *Controller) findAwaited(ctx context.Context, b *model.Buffer) (awaited []model.Awaited) {
	reads := b.Reads()
	if !reads.Any() {
		return nil
	}
	writers := c.endedWriters(b, reads)
	if len(writers) == 0 {
		return nil
	}
	host := Read(c, func(core *state.Core) string { return core.AnyServer(b) })
	query := protocol.OverlapQuery{Reader: protocol.Party{User: b.Owner, Places: reads}}
	for _, w := range writers {
		query.Writers = append(query.Writers, w.Party)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*protocol.OverlapLimit)
	defer cancel()
	// Without an answer, paths count as they are written.
	overlaps, _ := Ask(ctx, c, host, protocol.FindOverlaps, query)
	mayWrite := map[model.ID]bool{}
	for _, o := range overlaps {
		mayWrite[o.ID] = o.MayWrite
	}
	for _, w := range writers {
		if trusted, found := mayWrite[w.ID]; found || w.Plainly {
			// Anybody can name a path, so another user's hold counts only if that user may write there.
			trusted = trusted || w.User.UID == b.Owner.UID
			awaited = append(awaited, model.Awaited{ID: w.ID, ThroughHold: trusted && !independent(b, w.Record)})
		}
	}
	return awaited
}

// endedWriters leaves out the writers that are still running. A scheduler may start
// a job before it has detached the one before, so it is asked about those that seem to run.
func (c *Controller) endedWriters(b *model.Buffer, reads model.Places) []state.Writer {
	look := func(core *state.Core) []state.Writer { return core.Writers(b, reads) }
	writers := Read(c, look)
	var ended map[string]bool
	if slices.ContainsFunc(writers, func(w state.Writer) bool { return c.mayHaveEnded(w.Record) && !independent(b, w.Record) }) {
		ended = c.endedJobs()
		writers = Read(c, look) // the listing leaves out a job that was detached meanwhile
	}
	return slices.DeleteFunc(writers, func(w state.Writer) bool {
		return w.Record.Phase == model.Running && !ended[w.Record.Name] && w.Record.Name != b.Name
	})
}

// independent is true of two tasks of one array. They often use one directory, and one's hold
// must not stop the rest. Tasks that run in turn are a chain, though.
func independent(b, other *model.Buffer) bool {
	sameArray := b.Origin.Group != 0 && b.Origin.Group == other.Origin.Group
	return sameArray && b.Name != other.Name && !b.Origin.InTurn
}
