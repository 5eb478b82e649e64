package buffer

import (
	"slices"
	"time"
)

// Restore readies a record from a backup for all that may have happened since,
// and reports whether it is worth keeping.
func (b *Buffer) Restore(taken time.Time) bool {
	b.Steps[Grow].interrupt(taken)
	if b.Phase == Creating || !b.Ran() && b.Volume != nil && b.Live() {
		b.Restored, b.Ended = true, taken
	}
	if b.Phase == Running && b.Volume != nil {
		b.Restored, b.PossibleLoss = true, "its record is from a backup, and lacks the copies that the job has asked for since"
	}
	// These may have been given other slices since, which their servers will report.
	return b.Phase != Queued && !b.Replacing
}

// Suspect has a retry or rescue of a held buffer look for its job's processes on these nodes first.
func (b *Buffer) Suspect(nodes []string, now time.Time) {
	if len(nodes) > 0 && b.Phase == Held {
		b.Steps[Detach] = &Step{Attempt: 1, Started: now, Ended: now, Lingering: slices.Sorted(slices.Values(nodes))}
	}
}

func (b *Buffer) holdRestored(now time.Time, hold time.Duration) {
	b.interrupt(now)
	b.Reason = "its record is from a backup that predates the job's start, so it may hold results; retry, rescue or discard it"
	b.Hold(now, hold)
}

// ServerRestarted notes that a host has lost what it was sent after a time, and reports whether that bears on b.
func (b *Buffer) ServerRestarted(host string, flushed, now time.Time) bool {
	if b.Volume == nil || !slices.ContainsFunc(b.Volume.Slices, func(s Slice) bool { return s.Host == host }) {
		return false
	}
	loss := host + " restarted, and may have lost its last writes"
	switch in := b.Steps[StageIn]; b.Phase {
	case StagingIn, Staged, Attaching:
		hasInput := len(b.Request.StageIn) > 0 || b.Services().Any()
		if !hasInput || in.Over() && in.Ended.Before(flushed) {
			return false
		}
		b.interrupt(now)
		b.Phase, b.Reason, b.PossibleLoss = Failed, loss+", which were the job's input; start the job again", loss
		return true
	case Running, Detaching, Finished, StagingOut, Unsaved:
		if b.Ran() && b.PossibleLoss == "" {
			b.PossibleLoss = loss
			return true
		}
	default:
	}
	return false
}
