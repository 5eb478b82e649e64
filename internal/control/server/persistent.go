package server

import (
	"context"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

func (c *Controller) createPersistent(ctx context.Context, caller api.Caller, r api.CreateRequest) (api.Status, error) {
	if err := requireUserHost(caller); err != nil {
		return api.Status{}, err
	}
	if err := directive.CheckName(r.Name); err != nil {
		return api.Status{}, api.Invalid("%w", err)
	}
	// Slurm passes these on unchecked, and asks for no job_process first.
	mode, _, _ := strings.Cut(r.Access, "(")
	if mode != "" && !strings.EqualFold(mode, string(model.Striped)) || r.Type != "" && !strings.EqualFold(r.Type, "scratch") {
		return api.Status{}, api.Invalid("a persistent buffer cannot have access=%q type=%q; write access=striped type=scratch",
			r.Access, r.Type)
	}
	owner, err := c.owner(caller, r.UID, nil)
	if err != nil {
		return api.Status{}, err
	}
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			if e := c.latest(r.Name, true); e != nil && e.work.Live() {
				if e.work.Owner.UID != r.UID {
					return nil, api.Denied("another user has a persistent buffer named %q; choose another name", r.Name)
				}
				return e, nil
			}
			if err := c.checkBufferLimit(caller); err != nil {
				return nil, err
			}
			b := &model.Buffer{Name: r.Name, Persistent: true, Owner: owner.User, Unannounced: !r.BySlurm, AwaitsScript: r.BySlurm}
			if err := c.size(b, r.Pool, r.Capacity); err != nil {
				return nil, err
			}
			if r.WholeDrives {
				b.Request.Job = &model.Space{Capacity: r.Capacity, Hints: map[string]string{model.StrategyHint: model.Interference}}
			}
			if err := c.checkWholeDrives(b); err != nil {
				return nil, err
			}
			if pool, _ := c.pool(b.Pool); c.ledger().overLimit(pool, b.Owner, b.Capacity) {
				return nil, api.Failed("with %s more, the owner's buffers would pass the %s that pool %s gives one user; destroy one first",
					b.Capacity, pool.UserLimit, pool.Name)
			}
			if r.Lifetime > 0 {
				b.Expires = time.Now().Add(r.Lifetime)
			}
			return c.enqueue(&caller, b), nil
		},
		settled: not(inPhase(model.Creating)),
		verdict: made,
	})
}

func (c *Controller) destroyPersistent(ctx context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	if err := requireUserHost(caller); err != nil {
		return api.Status{}, err
	}
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			name, _, unique := strings.Cut(r.Name, "@")
			e := c.latest(name, true)
			if e == nil || e.work.Phase == model.Released || unique && e.work.UniqueName() != r.Name {
				return nil, nil
			}
			if !c.actsFor(caller, e.work.Owner.UID) {
				return nil, api.Denied("the persistent buffer %q belongs to another user", name)
			}
			if jobs := c.users(e.work.ID); len(jobs) > 0 {
				return nil, api.Failed("the persistent buffer %q is in use by job %s; wait for that to end, cancel it, or settle it if it is held",
					name, strings.Join(names(jobs), ", "))
			}
			if b := e.work; !b.HeldUntil.IsZero() && b.Phase != model.Erasing {
				return nil, api.Failed("%s has expired, and is held with results that are not saved; retry, rescue or discard it", b.UniqueName())
			}
			if err := c.dismissTenants(e.work); err != nil {
				return nil, err
			}
			if !e.work.Want.Teardown {
				c.auditBuffer(&caller, "destroy", e.work, "")
			}
			c.edit(e, func(b *model.Buffer) {
				b.Want.Teardown = true
				if b.Phase == model.Ready {
					b.Reason = ""
				}
			})
			return e, nil
		},
		settled: func(b *model.Buffer) bool { return cleared(b) || !b.Want.Teardown },
		verdict: func(b *model.Buffer) error {
			if !b.Want.Teardown {
				return api.Failed("%s: %s; see dacctl stage ls --buffer %[1]s", b.Name, b.Reason)
			}
			return nil
		},
	})
}

// users returns the jobs that may still read or write a persistent buffer.
func (c *Controller) users(id model.ID) []*entry {
	return c.inOrder(func(b *model.Buffer) bool {
		i := slices.IndexFunc(b.Uses, func(u model.Use) bool { return u.ID == id })
		if i < 0 || b.Phase == model.Erasing || b.Phase == model.Released {
			return false
		}
		// A held job's unsaved output may lie there.
		return b.Phase != model.Held || b.Uses[i].Guest != model.GuestRead && (b.Services().Any() || slices.ContainsFunc(b.StagesOut(), func(s model.Stage) bool {
			return s.Type == model.List || s.Buffer.Persistent == b.Uses[i].Name
		}))
	})
}

// claimPersistent checks a job's right to the buffers that it attaches, and records its use of them.
func (c *Controller) claimPersistent(job *model.Buffer, user account.Account) error {
	for _, a := range job.Request.Attach {
		e := c.latest(a.Name, true)
		if e == nil || !e.work.Live() || !e.work.Expires.IsZero() && time.Now().After(e.work.Expires) {
			return api.Invalid("line %d: there is no persistent buffer %q, or it has expired; create it first", a.Line, a.Name)
		}
		use := model.Use{Name: a.Name, ID: e.work.ID, PossibleLoss: e.work.PossibleLoss}
		if e.work.Owner.UID != user.UID {
			use.Guest = sharedAccess(e.work, user)
			if use.Guest == "" {
				return api.Denied("line %d: the persistent buffer %q belongs to another user, who can open it with dacctl share", a.Line, a.Name)
			}
		}
		for _, s := range job.Request.StageIn {
			if use.Guest == model.GuestRead && s.Buffer.Persistent == a.Name {
				return api.Denied("line %d: the persistent buffer %q is shared read-only; its owner can change that with dacctl share --write",
					s.Line, a.Name)
			}
		}
		job.Uses = append(job.Uses, use)
	}
	return nil
}

// applyLifetimes sets the expiry of the buffers that Slurm has just created for
// a job. Slurm does not pass it on, so it first arrives with the job's setup.
func (c *Controller) applyLifetimes(job *model.Buffer) {
	for _, creation := range job.Request.Create {
		e := c.latest(creation.Name, true)
		// A line that found the name taken must not put an end to older data.
		if e != nil && e.work.AwaitsScript && e.work.Owner.UID == job.Owner.UID {
			c.edit(e, func(b *model.Buffer) {
				b.AwaitsScript = false
				if creation.Lifetime > 0 {
					b.Expires = time.Now().Add(creation.Lifetime)
				}
			})
		}
	}
}
