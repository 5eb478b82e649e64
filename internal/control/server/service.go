package server

import (
	"context"
	"net/http"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// Handler serves the API.
func (c *Controller) Handler() http.Handler {
	mux := http.NewServeMux()
	api.Setup.Handle(mux, c.setup)
	api.StageIn.Handle(mux, c.stageInWhenSaved)
	api.Attach.Handle(mux, c.attach)
	api.Detach.Handle(mux, c.detach)
	api.StageOut.Handle(mux, c.stageOut)
	api.Teardown.Handle(mux, c.teardown)
	api.Describe.Handle(mux, c.describe)
	api.Keep.Handle(mux, c.keep)
	api.GetResults.Handle(mux, c.getResults)
	api.WatchChains.Handle(mux, forAdmins(c, c.watchChains))
	api.CreatePersistent.Handle(mux, c.createPersistent)
	api.DestroyPersistent.Handle(mux, c.destroyPersistent)
	api.GetView.Handle(mux, c.getView)
	api.List.Handle(mux, c.list)
	api.Show.Handle(mux, c.show)
	api.Retry.Handle(mux, c.retry)
	api.Rescue.Handle(mux, c.rescue)
	api.Accept.Handle(mux, c.accept)
	api.Discard.Handle(mux, c.discard)
	api.StartMove.Handle(mux, c.startMove)
	api.AwaitMoves.Handle(mux, c.awaitMoves)
	api.CancelMoves.Handle(mux, c.cancelMoves)
	api.Grow.Handle(mux, c.grow)
	api.Share.Handle(mux, c.share)
	api.ListHosts.Handle(mux, forAdmins(c, c.listHosts))
	api.ListDrives.Handle(mux, forAdmins(c, c.listDrives))
	api.Adopt.Handle(mux, forAdmins(c, c.adopt))
	api.ChangeHost.Handle(mux, forAdmins(c, c.changeHost))
	api.ChangeDrive.Handle(mux, forAdmins(c, c.changeDrive))
	api.Doctor.Handle(mux, forAdmins(c, c.doctor))
	api.Plan.Handle(mux, forAdmins(c, c.plan))
	api.Fsck.Handle(mux, forAdmins(c, c.fsck))
	api.Audit.Handle(mux, forAdmins(c, c.listEvents))
	api.GetBackup.Handle(mux, c.backup)
	api.GetOverview.Handle(mux, c.overview)
	api.MeasureLinks.Handle(mux, forAdmins(c, c.measureLinks))
	return mux
}

// forAdmins lets only administrators make a call. The other calls judge their callers themselves.
func forAdmins[Request, Response any](
	c *Controller, serve func(context.Context, api.Caller, Request) (Response, error),
) func(context.Context, api.Caller, Request) (Response, error) {
	return func(ctx context.Context, caller api.Caller, r Request) (none Response, _ error) {
		if err := c.RequireAdmin(caller); err != nil {
			return none, err
		}
		return serve(ctx, caller, r)
	}
}

// A request is the usual shape of a call: find a buffer and record a want,
// wait for the record to show the result, and judge it.
type request struct {
	// want runs under the lock. A nil entry ends the call with a zero status.
	want    func() (*entry, error)
	settled func(*model.Buffer) bool
	// verdict may be nil, if any result is a success.
	verdict func(*model.Buffer) error
}

func (c *Controller) serve(ctx context.Context, r request) (api.Status, error) {
	c.mu.Lock()
	e, err := r.want()
	c.mu.Unlock()
	if e == nil || err != nil {
		return api.Status{}, err
	}
	b, err := c.await(ctx, e, r.settled)
	if err == nil && r.verdict != nil {
		err = r.verdict(b)
	}
	if err != nil {
		return api.Status{}, err
	}
	return c.status(b, nil), nil
}

// inPhase returns a test for any of the phases.
func inPhase(phases ...model.Phase) func(*model.Buffer) bool {
	return func(b *model.Buffer) bool { return slices.Contains(phases, b.Phase) }
}

func not(test func(*model.Buffer) bool) func(*model.Buffer) bool {
	return func(b *model.Buffer) bool { return !test(b) }
}

// cleared is true once a teardown has done what it can. An erase that has
// failed or is overdue goes on in the background, with the space still counted as used.
func cleared(b *model.Buffer) bool {
	if b.Phase == model.Erasing {
		erase := b.Steps[model.Erase]
		return (erase.Over() || erase.Overdue || erase.Attempt > 1) && !b.Notifying()
	}
	return b.Phase == model.Released || b.Phase == model.Held || b.Phase == model.Unswapping && b.Steps[model.Unswap].Attempt > 1
}
