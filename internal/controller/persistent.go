package controller

import (
	"context"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/directive"
)

func (c *Controller) createPersistent(ctx context.Context, caller api.Caller, r api.CreateRequest) (api.Status, error) {
	if err := directive.CheckName(r.Name); err != nil {
		return api.Status{}, api.Invalid("%w", err)
	}
	// Slurm passes these on unchecked, and asks for no job_process first.
	mode, _, _ := strings.Cut(r.Access, "(")
	if mode != "" && !strings.EqualFold(mode, string(buffer.Striped)) || r.Type != "" && !strings.EqualFold(r.Type, "scratch") {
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
			b := &buffer.Buffer{Name: r.Name, Persistent: true, Owner: owner.User}
			if err := c.size(b, r.Pool, r.Capacity); err != nil {
				return nil, err
			}
			return c.enqueue(b), nil
		},
		settled: not(inPhase(buffer.Creating)),
		verdict: made,
	})
}

func (c *Controller) destroyPersistent(ctx context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			e := c.latest(r.Name, true)
			if e == nil || e.work.Phase == buffer.Released {
				return nil, nil
			}
			if !c.actsFor(caller, e.work.Owner.UID) {
				return nil, api.Denied("the persistent buffer %q belongs to another user", r.Name)
			}
			if jobs := c.users(e.work.ID); len(jobs) > 0 {
				return nil, api.Failed("the persistent buffer %q is in use by job %s; wait for that to end, or cancel it",
					r.Name, strings.Join(jobs, ", "))
			}
			c.edit(e, func(b *buffer.Buffer) { b.Want.Teardown = true })
			return e, nil
		},
		settled: cleared,
	})
}

// users names the jobs that may still read or write a persistent buffer.
func (c *Controller) users(id buffer.ID) []string {
	done := inPhase(buffer.Held, buffer.Erasing, buffer.Released)
	var names []string
	for _, e := range c.inOrder(func(b *buffer.Buffer) bool {
		return !done(b) && slices.ContainsFunc(b.Uses, func(u buffer.Use) bool { return u.ID == id })
	}) {
		names = append(names, e.work.Name)
	}
	return names
}
