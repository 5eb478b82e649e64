package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// job returns the token's latest run, if the caller may act on it.
func (c *Controller) job(caller api.Caller, token string) (*entry, error) {
	if err := requireDriver(caller, token); err != nil {
		return nil, err
	}
	e := c.latest(token, false)
	if e == nil {
		return nil, api.NotFound("job %q has no buffer; setup comes first", token)
	}
	if !c.actsFor(caller, e.work.Owner.UID) {
		return nil, api.Denied("job %s belongs to another user", token)
	}
	return e, nil
}

// wantOf changes the wants of the token's run, unless that has left Slurm's reach.
func (c *Controller) wantOf(caller api.Caller, token string, change func(*model.Buffer)) func() (*entry, error) {
	return func() (*entry, error) {
		e, err := c.job(caller, token)
		if err == nil && e.work.Live() {
			c.edit(e, change)
		}
		return e, err
	}
}

// orNothing makes an unknown token a success.
func orNothing(want func() (*entry, error)) func() (*entry, error) {
	return func() (*entry, error) {
		e, err := want()
		if api.IsNotFound(err) {
			return nil, nil
		}
		return e, err
	}
}

// stopped is the error for a buffer that did not get where the caller wanted it.
func stopped(b *model.Buffer) error {
	if b.Reason != "" {
		return api.Failed("%s", b.Reason)
	}
	return api.Failed("the buffer of %s is already %s; start again from setup", b.Name, b.Phase)
}

var preparing = inPhase(model.Queued, model.Creating, model.Ready, model.StagingIn)

func (c *Controller) stageIn(ctx context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	return c.serve(ctx, request{
		want: c.wantOf(caller, r.Token, func(b *model.Buffer) {
			b.Want.StageIn = true
			if in := b.Steps[model.StageIn]; b.Phase == model.Failed && in != nil && !in.Succeeded() && b.PossibleLoss == "" {
				b.Want.Retry = true
			}
		}),
		settled: not(preparing),
		verdict: func(b *model.Buffer) error {
			if b.Live() && b.Steps[model.StageIn].Succeeded() {
				return nil
			}
			return stopped(b)
		},
	})
}

func (c *Controller) attach(ctx context.Context, caller api.Caller, r api.AttachRequest) (api.Status, error) {
	nodes, err := c.nodes(caller, r.Nodes)
	if err != nil {
		return api.Status{}, err
	}
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			if e, err := c.job(caller, r.Token); err == nil && e.work.NodeDevices.Count > 0 && len(nodes) > e.work.NodeDevices.Count {
				return nil, api.Failed("job %s has %d nodes, but swap or block devices for %d; give it a fixed count with --nodes", r.Token, len(nodes), e.work.NodeDevices.Count)
			}
			return c.wantOf(caller, r.Token, func(b *model.Buffer) {
				if b.Want.Nodes == nil && !b.Want.StageOut {
					b.Want.StageIn, b.Want.Nodes = true, nodes
					b.ErrorFile = cmp.Or(usableErrorFile(r.ErrorFile), b.ErrorFile)
				}
			})()
		},
		settled: func(b *model.Buffer) bool { return !preparing(b) && b.Phase != model.Attaching },
		verdict: func(b *model.Buffer) error {
			if b.Phase != model.Running {
				return stopped(b)
			}
			if !slices.Equal(b.Want.Nodes, nodes) {
				return api.Failed("job %s is attached to other nodes; tear it down and start again", b.Name)
			}
			return nil
		},
	})
}

// nodes checks where a job is to be attached. Only Slurm chooses; a user gets the host that they are on.
func (c *Controller) nodes(caller api.Caller, names []string) ([]string, error) {
	if c.OnlyHost != "" {
		return []string{c.OnlyHost}, nil
	}
	if len(names) == 0 {
		return []string{caller.Host}, nil
	}
	if !c.isOperator(caller) {
		return nil, api.Denied("only root and Slurm's user may name the nodes of a job")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		if h := c.hosts[name]; h == nil || !h.Is(model.ComputeRole) {
			return nil, api.Failed("the node %q has not joined with the compute role; join it under Slurm's name for it", name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (c *Controller) detach(ctx context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	return c.serve(ctx, request{
		want:    orNothing(c.wantOf(caller, r.Token, func(b *model.Buffer) { b.Want.Detach = true })),
		settled: not(inPhase(model.Attaching, model.Running, model.Detaching)),
	})
}

func (c *Controller) stageOut(ctx context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	return c.serve(ctx, request{
		want: c.wantOf(caller, r.Token, func(b *model.Buffer) {
			b.Want.StageIn, b.Want.Detach, b.Want.StageOut = true, true, true
			b.Want.Retry = b.Want.Retry || b.Phase == model.Unsaved
		}),
		settled: func(b *model.Buffer) bool { return stagedOut(b) && !b.Notifying() },
		verdict: func(b *model.Buffer) error {
			saved := b.Steps[model.StageOut].Succeeded() && b.Reason == ""
			// After scancel --hurry, a failure would keep the job in the queue for nothing.
			if saved || b.Want.Drop == hurried {
				return nil
			}
			return stopped(b)
		},
	})
}

var stagedOut = inPhase(model.Saved, model.Unsaved, model.Failed, model.Held, model.Unswapping, model.Erasing, model.Released)

const hurried = "teardown --hurry came"

func (c *Controller) teardown(ctx context.Context, caller api.Caller, r api.TeardownRequest) (api.Status, error) {
	return c.serve(ctx, request{
		want: orNothing(c.wantOf(caller, r.Token, func(b *model.Buffer) {
			b.Want.Teardown = true
			if r.Hurry && b.Want.Drop == "" {
				c.auditBuffer(&caller, "teardown", b, "with --hurry")
				b.Want.Drop = hurried
			}
		})),
		settled: func(b *model.Buffer) bool { return (cleared(b) || !b.HeldUntil.IsZero()) && !b.Notifying() },
	})
}

func (c *Controller) keep(ctx context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	var kept *entry
	defer func() {
		if kept != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			kept.keepers--
			kept.keptUntil = time.Now()
			c.reconcile(kept)
		}
	}()
	return c.serve(ctx, request{
		want: func() (e *entry, err error) {
			kept, err = c.job(caller, r.Token)
			if err == nil {
				kept.keepers++
			}
			return kept, err
		},
		settled: not((*model.Buffer).Live),
	})
}
