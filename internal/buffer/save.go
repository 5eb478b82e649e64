package buffer

import (
	"fmt"
	"strings"
	"time"
)

// save leads from the job's end to a buffer that is erased or held.
func (b *Buffer) save(now time.Time, hold time.Duration) {
	w := b.Want
	switch b.Phase {
	case Finished:
		if w.StageOut && b.Reason == "" || w.Teardown && b.Ran() {
			b.stageOut(now)
		} else if w.Teardown {
			b.erase(now)
		}
	case Unsaved:
		if w.Retry || w.Teardown {
			b.stageOut(now)
		}
	case Saved:
		if w.Teardown {
			b.erase(now)
		}
	case Held:
		switch {
		case (w.Retry || w.RescueTo != "") && len(b.lingering()) > 0:
			b.begin(Await, Awaiting, b.lingering(), now)
		case w.RescueTo != "":
			b.begin(Rescue, Rescuing, b.moverIf(true), now)
		case w.Retry || !now.Before(b.Due()):
			b.stageOut(now)
		}
	case Awaiting:
		b.finishAwaiting()
	case Rescuing:
		b.finishRescue(now)
	default:
		b.finishStageOut(now, hold)
	}
}

func (b *Buffer) stageOut(now time.Time) {
	b.Want.Retry = false
	if b.Ended.IsZero() {
		b.Ended = now
	}
	b.begin(StageOut, StagingOut, b.moverIf(b.Saves()), now)
}

func (b *Buffer) finishStageOut(now time.Time, hold time.Duration) {
	step := b.Steps[StageOut]
	if !step.Over() {
		return
	}
	held := !b.HeldUntil.IsZero()
	lingering := !held && len(b.lingering()) > 0 && b.Saves()
	doubted := !held && b.PossibleLoss != "" && (b.Saves() || b.Restored)
	switch {
	case !step.Succeeded():
		b.Reason = failure(StageOut, step)
	case b.Recovered:
		b.Reason = recovered
	case lingering:
		b.Reason = fmt.Sprintf("the job's processes were still running on %s when its results were copied, "+
			"so the copy may lack their last writes", strings.Join(b.lingering(), ", "))
	case doubted:
		b.Reason = b.PossibleLoss + ", so the copy may lack them; check it, then retry or discard"
	default:
		b.Phase, b.Reason = Saved, ""
		return
	}
	untouched := b.Volume == nil || !lingering && !doubted && step.Transfer != nil && step.Transfer.Unchanged
	switch {
	case held && !step.Started.Before(b.HeldUntil) && !step.Outage:
		b.drop("the hold ended", now)
	case held:
		b.Phase = Held
	case !b.Want.Teardown:
		b.Phase = Unsaved
	case untouched:
		b.erase(now)
	default:
		b.Hold(now, hold)
	}
}

func (b *Buffer) lingering() []string {
	if s := b.Steps[Detach]; s != nil {
		return s.Lingering
	}
	return nil
}

// Hold takes an unsaved buffer out of Slurm's reach.
func (b *Buffer) Hold(now time.Time, hold time.Duration) {
	b.Phase, b.HeldUntil, b.Want.Teardown = Held, now.Add(hold), true
}

func (b *Buffer) finishAwaiting() {
	step := b.Steps[Await]
	if !step.Over() {
		return
	}
	b.Phase, b.Steps[Detach].Lingering = Held, step.Lingering
	if len(step.Lingering) > 0 {
		b.Want.Retry, b.Want.RescueTo = false, ""
		b.Reason = "the job's processes are still running on " + strings.Join(step.Lingering, ", ") + "; end them first"
	}
}

func (b *Buffer) finishRescue(now time.Time) {
	switch step := b.Steps[Rescue]; {
	case step.Succeeded():
		b.Reason = "rescued to " + b.Want.RescueTo
		b.erase(now)
	case step.Over():
		b.Phase, b.Reason, b.Want.RescueTo = Held, failure(Rescue, step), ""
	}
}
