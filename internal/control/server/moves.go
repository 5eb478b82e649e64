package server

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

const maxKeyBytes = 64

func (c *Controller) startMove(ctx context.Context, caller api.Caller, r api.MoveRequest) (model.Move, error) {
	stage := model.Stage{Type: model.Either, Central: r.Central, Buffer: r.Buffer, Into: r.Into, Verify: r.Verify}
	stage.Buffer.Path = path.Clean(r.Buffer.Path)
	switch {
	case !path.IsAbs(r.Central) || !filepath.IsLocal(stage.Buffer.Path) || strings.ContainsRune(r.Central+r.Buffer.Path, 0):
		return model.Move{}, api.Invalid("give an absolute central path, and one that stays inside the buffer")
	case max(len(r.Central), len(r.Buffer.Path)) > directive.MaxPathBytes || len(r.Key) > maxKeyBytes:
		return model.Move{}, api.Invalid("a path is above the limit of %d bytes, or the key above %d", directive.MaxPathBytes, maxKeyBytes)
	case !directive.OnCentral(r.Central, c.Site.CentralRoots):
		return model.Move{}, api.Invalid("%q is not on central storage; use a path under %s", r.Central, strings.Join(c.Site.CentralRoots, " or "))
	}
	m := &model.Move{Key: r.Key, Out: r.Out, Stage: stage, State: model.MoveWaiting, Asked: time.Now(), Umask: r.Umask}
	var id int
	status, err := c.serve(ctx, request{
		want: func() (*entry, error) {
			e, err := c.findOwn(caller, r.Name)
			if err != nil {
				return nil, err
			}
			if i := slices.IndexFunc(e.work.Moves, func(old *model.Move) bool { return old.Key == r.Key && r.Key != "" }); i >= 0 {
				id = e.work.Moves[i].ID
				return e, nil
			}
			if err := c.checkMove(caller, e.work, m, r.AtEnd); err != nil {
				return nil, err
			}
			if err := c.checkMoveLimit(e.work.Owner); err != nil {
				return nil, err
			}
			c.edit(e, func(b *model.Buffer) {
				if b.Mover == "" {
					b.Mover = c.anyServer(b)
				}
				err = b.AddMove(m)
			})
			id = m.ID
			if err != nil {
				return nil, api.Failed("%w", err)
			}
			return e, nil
		},
		settled: func(*model.Buffer) bool { return true },
	})
	if i := slices.IndexFunc(status.Moves, func(m *model.Move) bool { return m.ID == id }); i >= 0 {
		return *status.Moves[i], nil
	}
	return model.Move{ID: id}, err
}

// checkMove also spells a persistent buffer's own tree as its volume, and defers m if asked.
func (c *Controller) checkMove(caller api.Caller, b *model.Buffer, m *model.Move, atEnd bool) error {
	if b.Persistent && m.Stage.Buffer.Persistent == b.Name {
		m.Stage.Buffer.Persistent = ""
	}
	name := m.Stage.Buffer.Persistent
	i := slices.IndexFunc(b.Uses, func(u model.Use) bool { return u.Name == name })
	inUse := b.Phase == model.Running || b.Phase == model.Detaching || b.Persistent && b.Phase == model.Ready && !b.Want.Teardown
	switch {
	case caller.UID != b.Owner.UID && !c.isOperator(caller):
		// Root on a node manages its buffers, but must not reach central storage as their owners.
		return api.Denied("only its owner can copy to and from %s", b.Name)
	case !inUse || b.Service || b.Want.Drop != "":
		return api.Failed("%s is %s; copies can be asked for while a job runs, or of a persistent buffer that is ready", b.Name, b.Phase)
	case name != "" && i < 0:
		return api.Invalid("%s does not attach the buffer %q; add #DW persistentdw name=%[2]s", b.Name, name)
	case name != "" && !m.Out && b.Uses[i].Guest == model.GuestRead:
		return api.Denied("the persistent buffer %q is shared read-only", name)
	case name == "" && !b.Persistent && (!b.Request.Job.Has(model.Striped) || b.Request.Job.Cached != ""):
		return api.Invalid("%s has no striped scratch buffer of its own to copy with", b.Name)
	case atEnd && (b.Persistent || !m.Out):
		return api.Invalid("only a job's copy out can be left to its stage-out")
	case b.Mover == "" && c.anyServer(b) == "":
		return api.Failed("no storage server is connected; try again later")
	}
	if atEnd {
		m.State = model.MoveDeferred
	}
	return nil
}

func chosenMoves(moves []*model.Move, ids []int) []*model.Move {
	return slices.DeleteFunc(append([]*model.Move{}, moves...), func(m *model.Move) bool { return len(ids) > 0 && !slices.Contains(ids, m.ID) })
}

// withMoves finds the named moves, lets act change them, and returns them once they are settled.
func (c *Controller) withMoves(ctx context.Context, caller api.Caller, r api.MovesRequest, act func(*entry)) (api.MovesResponse, error) {
	status, err := c.serve(ctx, request{
		want: func() (*entry, error) {
			e, err := c.findOwn(caller, r.Name)
			if err != nil {
				return nil, err
			}
			for _, id := range r.IDs {
				if e.work.FindMove(id) == nil {
					return nil, api.NotFound("%s has no copy %d on record; dacctl stage ls lists them", r.Name, id)
				}
			}
			act(e)
			return e, nil
		},
		settled: func(b *model.Buffer) bool {
			return !slices.ContainsFunc(chosenMoves(b.Moves, r.IDs), (*model.Move).InFlight)
		},
	})
	return api.MovesResponse{Moves: chosenMoves(status.Moves, r.IDs)}, err
}

func (c *Controller) awaitMoves(ctx context.Context, caller api.Caller, r api.MovesRequest) (api.MovesResponse, error) {
	return c.withMoves(ctx, caller, r, func(*entry) {})
}

func (c *Controller) cancelMoves(ctx context.Context, caller api.Caller, r api.MovesRequest) (api.MovesResponse, error) {
	return c.withMoves(ctx, caller, r, func(e *entry) {
		c.edit(e, func(b *model.Buffer) {
			for _, m := range chosenMoves(b.Moves, r.IDs) {
				if m.InFlight() || m.Owed() {
					m.End(model.MoveCancelled, fmt.Sprint("uid ", caller.UID, " cancelled it"), time.Now())
				}
			}
		})
	})
}
