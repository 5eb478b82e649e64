package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
)

const maxShares = 1000

func (c *Controller) share(ctx context.Context, caller api.Caller, r api.ShareRequest) (api.Status, error) {
	if err := requireUserHost(caller); err != nil {
		return api.Status{}, err
	}
	if r.Access != "" && r.Access != model.GuestRead && r.Access != model.GuestWrite {
		return api.Status{}, api.Invalid("%q is no kind of access; give read or write", r.Access)
	}
	shares, err := resolveShares(r)
	if err != nil {
		return api.Status{}, err
	}
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			e, err := c.findOwn(caller, r.Name)
			if err != nil {
				return nil, err
			}
			if !e.work.Persistent || !e.work.Live() {
				return nil, api.Failed("%s is not a live persistent buffer; only those can be shared", r.Name)
			}
			if pool, _ := c.pool(e.work.Pool); !slices.Contains(pool.Features, model.ShareFeature) {
				return nil, api.Failed("pool %s, with the %s backend, cannot share buffers; use another pool", pool.Name, pool.Backend)
			}
			all := slices.Clone(e.work.Shares)
			for _, s := range shares {
				all = slices.DeleteFunc(all, func(old model.Share) bool {
					return old.Group == s.Group && (old.Name == s.Name || s.Access != "" && old.ID == s.ID)
				})
				if s.Access != "" {
					all = append(all, s)
				}
			}
			if len(all) > maxShares {
				return nil, tooManyShares()
			}
			if !slices.Equal(all, e.work.Shares) {
				action, whom := "share", fmt.Sprintf("%s for users %v and groups %v", cmp.Or(r.Access, "no access"), r.Users, r.Groups)
				if r.Access == "" {
					action = "revoke"
				}
				c.auditBuffer(&caller, action, e.work, whom)
			}
			c.edit(e, func(b *model.Buffer) { b.Shares = all })
			return e, nil
		},
		settled: func(*model.Buffer) bool { return true },
	})
}

func tooManyShares() error {
	return api.Invalid("a buffer can have %d shares; share it with a group instead", maxShares)
}

// resolveShares looks names up on this host. Taking access away needs no
// lookup, so that it works for an account that has been deleted.
func resolveShares(r api.ShareRequest) ([]model.Share, error) {
	if len(r.Users)+len(r.Groups) > maxShares {
		return nil, tooManyShares()
	}
	var shares []model.Share
	for i, name := range slices.Concat(r.Users, r.Groups) {
		s := model.Share{Name: name, Group: i >= len(r.Users), Access: r.Access}
		var err error
		if s.Access != "" && s.Group {
			s.ID, err = account.LookupGroup(name)
		} else if s.Access != "" {
			var user account.Account
			user, err = account.LookupName(name)
			s.ID = user.UID
		}
		if err != nil {
			return nil, api.Invalid("cannot share with %q: %w; give a name that the controller's host knows", name, err)
		}
		shares = append(shares, s)
	}
	return shares, nil
}
