package state

import (
	"slices"

	"dataaccelerator/internal/model"
)

// inPhase returns a test for any of the phases.
func inPhase(phases ...model.Phase) func(*model.Buffer) bool {
	return func(b *model.Buffer) bool { return slices.Contains(phases, b.Phase) }
}

func not(test func(*model.Buffer) bool) func(*model.Buffer) bool {
	return func(b *model.Buffer) bool { return !test(b) }
}

func anyBuffer(*model.Buffer) bool { return true }

var (
	preparing     = inPhase(model.Queued, model.Creating, model.Ready, model.StagingIn)
	beforeStageIn = inPhase(model.Queued, model.Creating, model.Ready, model.Failed)
	attached      = inPhase(model.Attaching, model.Running, model.Detaching)
	afterRun      = inPhase(model.Detaching, model.Finished, model.StagingOut, model.Unsaved, model.Held, model.Awaiting, model.Rescuing)
	stagedOut     = inPhase(model.Saved, model.Unsaved, model.Failed, model.Held, model.Unswapping, model.Erasing, model.Released)
)

func attachedTo(b *model.Buffer, host string) bool { return attached(b) && b.OnNode(host) }

// cleared is true once a teardown has done what it can. An erase that has
// failed or is overdue goes on in the background, with the space still counted as used.
func cleared(b *model.Buffer) bool {
	switch b.Phase {
	case model.Erasing:
		erase := b.Steps[model.Erase]
		return (erase.Over() || erase.Overdue || erase.Attempt > 1) && !b.Notifying()
	case model.Unswapping:
		return b.Steps[model.Unswap].Attempt > 1
	}
	return b.Phase == model.Released || b.Phase == model.Held
}
