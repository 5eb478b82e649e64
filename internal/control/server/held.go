package server

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// wantOfHeld changes the wants of a held buffer, or of one whose stage-out has
// failed and which Slurm has not torn down. A repeated call finds the work
// under way or done, and then only waits for its verdict.
func (c *Controller) wantOfHeld(caller api.Caller, name string, change func(*model.Buffer) error) func() (*entry, error) {
	return func() (*entry, error) {
		e, err := c.findOwn(caller, name)
		if err != nil {
			return nil, err
		}
		if e.work.Phase == model.Unsaved {
			c.edit(e, func(b *model.Buffer) {
				b.Hold(time.Now(), c.Hold)
				b.Notified = true // the owner is the one asking
			})
		}
		if b := e.work; b.HeldUntil.IsZero() {
			return nil, api.Failed("%s is %s, not held; only a buffer whose stage-out failed can be retried, rescued or discarded",
				b.Name, b.Phase)
		}
		if e.work.Phase != model.Erasing && e.work.Phase != model.Unswapping {
			c.edit(e, func(b *model.Buffer) {
				b.Suspect(c.strayNodes(b), time.Now())
				err = change(b)
			})
		}
		return e, err
	}
}

// strayNodes lists those that still have a job attached, of whose start the record knows nothing.
func (c *Controller) strayNodes(b *model.Buffer) (nodes []string) {
	if b.Ran() || !b.Restored && !b.Recovered {
		return nil
	}
	for host, s := range c.surveys {
		if s.holdings != nil && slices.Contains(s.holdings.Attached, b.Name) {
			nodes = append(nodes, host)
		}
	}
	return nodes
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

func (c *Controller) retry(ctx context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	return c.serve(ctx, request{
		want: c.wantOfHeld(caller, r.Name, func(b *model.Buffer) error {
			if b.Want.RescueTo != "" {
				return busy(b)
			}
			b.Want.Retry = b.Phase != model.StagingOut
			return nil
		}),
		settled: cleared,
		verdict: savedBy(model.StageOut),
	})
}

func (c *Controller) rescue(ctx context.Context, caller api.Caller, r api.RescueRequest) (api.Status, error) {
	if !filepath.IsAbs(r.Directory) {
		return api.Status{}, api.Invalid("%q is not an absolute path; give the directory in full", r.Directory)
	}
	return c.serve(ctx, request{
		want: c.wantOfHeld(caller, r.Name, func(b *model.Buffer) error {
			if b.Phase != model.Held && b.Want.RescueTo != r.Directory {
				return busy(b)
			}
			if b.Want.RescueTo == "" {
				c.auditBuffer(&caller, "rescue", b, "to "+r.Directory)
			}
			b.Want.RescueTo = r.Directory
			return nil
		}),
		settled: cleared,
		verdict: func(b *model.Buffer) error {
			if b.Steps[model.Rescue].Succeeded() && b.Want.RescueTo != r.Directory {
				return api.Failed("%s was already %s", b.Name, b.Reason)
			}
			return savedBy(model.Rescue)(b)
		},
	})
}

func (c *Controller) discard(ctx context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	return c.serve(ctx, request{
		want: c.wantOfHeld(caller, r.Name, func(b *model.Buffer) error {
			c.auditBuffer(&caller, "discard", b, "")
			b.Want.Drop = fmt.Sprintf("uid %d discarded the buffer", caller.UID)
			return nil
		}),
		settled: cleared,
	})
}
