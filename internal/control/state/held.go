package state

import (
	"fmt"
	"path"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// Retry runs a held buffer's stage-out again.
type Retry api.Named

func (r Retry) start(c *Core, caller api.Caller) (wait, error) {
	e, err := c.wantOfHeld(caller, r.Name, func(b *model.Buffer) error {
		if b.Want.RescueTo != "" {
			return busy(b)
		}
		b.Want.Retry = b.Phase != model.StagingOut
		return nil
	})
	return wait{entry: e, settled: cleared, verdict: savedBy(model.StageOut)}, err
}

// Rescue copies all of a held buffer elsewhere.
type Rescue api.RescueRequest

func (r Rescue) start(c *Core, caller api.Caller) (wait, error) {
	if len(r.Directory) > directive.MaxPathBytes {
		return wait{}, api.Invalid("the directory's path is above the limit of %d bytes; choose a shorter one", directive.MaxPathBytes)
	}
	if !path.IsAbs(r.Directory) {
		return wait{}, api.Invalid("%q is not an absolute path; give the directory in full", r.Directory)
	}
	e, err := c.wantOfHeld(caller, r.Name, func(b *model.Buffer) error {
		if b.Phase != model.Held && b.Want.RescueTo != r.Directory {
			return busy(b)
		}
		if b.Want.RescueTo == "" {
			c.auditBuffer(&caller, "rescue", b, "to "+r.Directory)
		}
		b.Want.RescueTo = r.Directory
		return nil
	})
	return wait{entry: e, settled: cleared, verdict: r.verdict}, err
}

func (r Rescue) verdict(b *model.Buffer) error {
	if b.Steps[model.Rescue].Succeeded() && b.Want.RescueTo != r.Directory {
		return api.Failed("%s was already %s", b.Name, b.Reason)
	}
	return savedBy(model.Rescue)(b)
}

// Discard erases a held buffer.
type Discard api.Named

func (r Discard) start(c *Core, caller api.Caller) (wait, error) {
	e, err := c.wantOfHeld(caller, r.Name, func(b *model.Buffer) error {
		c.auditBuffer(&caller, "discard", b, "")
		b.Want.Drop = fmt.Sprintf("uid %d discarded the buffer", caller.UID)
		return nil
	})
	return wait{entry: e, settled: cleared}, err
}

// wantOfHeld changes the wants of a held buffer, or of one whose stage-out has
// failed and which Slurm has not torn down. A repeated call finds the work
// under way or done, and then only waits for its verdict.
func (c *Core) wantOfHeld(caller api.Caller, name string, change func(*model.Buffer) error) (*entry, error) {
	e, err := c.findOwn(caller, name)
	if err != nil {
		return nil, err
	}
	if e.work.Phase == model.Unsaved {
		c.edit(e, func(b *model.Buffer) {
			b.Hold(c.now, c.Hold)
			b.Notified = true // the owner is the one asking
		})
	}
	if b := e.work; b.HeldUntil.IsZero() {
		return nil, api.Failed("%s is %s, not held; only a buffer whose stage-out failed can be retried, rescued or discarded", b.Name, b.Phase)
	}
	if e.work.Phase != model.Erasing && e.work.Phase != model.Unswapping {
		c.edit(e, func(b *model.Buffer) {
			b.Suspect(c.strayNodes(b), c.now)
			err = change(b)
		})
	}
	return e, err
}

func busy(b *model.Buffer) error {
	return api.Failed("%s is %s; wait for that to end", b.Name, b.Phase)
}

// savedBy judges an attempt to save a held buffer.
func savedBy(action model.Action) func(*model.Buffer) error {
	return func(b *model.Buffer) error {
		switch {
		case b.Phase == model.Held:
			return api.Failed("%s; the buffer is still held", b.Reason)
		case b.Steps[action].Succeeded() && len(b.Dropped) == 0:
			return nil
		case len(b.Dropped) > 0:
			return api.Failed("%s was erased unsaved; dacctl show says what was dropped", b.Name)
		}
		return api.Failed("%s has been saved another way and released; see dacctl show", b.Name)
	}
}
