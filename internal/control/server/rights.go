package server

import (
	"errors"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
)

func onAdminHost(caller api.Caller) bool {
	return slices.Contains(caller.Roles, model.AdminRole) || slices.Contains(caller.Roles, model.ControllerRole)
}

// speaksForUsers is false for compute nodes and storage servers, whose word
// about who is calling counts for less.
func speaksForUsers(caller api.Caller) bool {
	return onAdminHost(caller) || slices.Contains(caller.Roles, model.LoginRole)
}

func (c *Controller) isOperator(caller api.Caller) bool {
	return onAdminHost(caller) && (caller.UID == 0 || slices.Contains(c.Operators, caller.UID))
}

// RequireAdmin refuses a caller who may not administer the cluster.
func (c *Controller) RequireAdmin(caller api.Caller) error {
	if !c.isOperator(caller) {
		return api.Denied("this needs root, on a host with the admin role; you are uid %d on %s", caller.UID, caller.Host)
	}
	return nil
}

// actsFor reports whether the caller may do all that the user may.
func (c *Controller) actsFor(caller api.Caller, uid uint32) bool {
	return caller.UID == uid && speaksForUsers(caller) || c.isOperator(caller)
}

// requireUserHost refuses calls that make, move or destroy buffers from hosts that are not there for that.
func requireUserHost(caller api.Caller) error {
	if !speaksForUsers(caller) {
		return api.Denied("%s has neither the login nor the admin role; do this from a login node", caller.Host)
	}
	return nil
}

// requireDriver refuses a caller whose host may not drive the token's life cycle.
func requireDriver(caller api.Caller, token string) error {
	if !strings.HasPrefix(token, api.RunPrefix) && !onAdminHost(caller) {
		return api.Denied("Slurm's calls must come from a host with the admin role, which %s lacks", caller.Host)
	}
	return requireUserHost(caller)
}

// manages reports whether the caller may treat b as their own. On a compute
// node that holds only while b is attached there.
func (c *Controller) manages(caller api.Caller, b *model.Buffer) bool {
	if c.actsFor(caller, b.Owner.UID) {
		return true
	}
	if !slices.Contains(caller.Roles, model.ComputeRole) || caller.UID != b.Owner.UID && caller.UID != 0 {
		return false
	}
	if !b.Persistent {
		return attachedTo(b, caller.Host)
	}
	return slices.ContainsFunc(c.users(b.ID), func(job *entry) bool {
		return job.work.Owner.UID == b.Owner.UID && attachedTo(job.work, caller.Host)
	})
}

var attached = inPhase(model.Attaching, model.Running, model.Detaching)

func attachedTo(b *model.Buffer, host string) bool {
	return attached(b) && slices.Contains(b.Want.Nodes, host)
}

// sees returns the test for buffers that the caller manages or has been given a
// share of. It looks up groups, so call it without the lock.
func (c *Controller) sees(caller api.Caller) func(*model.Buffer) bool {
	guest := account.Account{User: model.User{UID: caller.UID, GID: nobodyGID}}
	if !c.isOperator(caller) {
		if found, err := account.Lookup(caller.UID); err == nil {
			guest = found
		}
	}
	return func(b *model.Buffer) bool {
		return c.manages(caller, b) || speaksForUsers(caller) && b.Live() && sharedAccess(b, guest) != ""
	}
}

// sharedAccess returns the most that b's shares give the user, or "" for nothing.
func sharedAccess(b *model.Buffer, user account.Account) model.Access {
	var best model.Access
	for _, s := range b.Shares {
		matches := s.ID == user.UID
		if s.Group {
			matches = s.ID == user.GID || slices.Contains(user.Groups, s.ID)
		}
		if matches && best != model.GuestWrite {
			best = s.Access
		}
	}
	return best
}

// owner looks up the user that a caller wants a buffer for. A group is
// believed from Slurm, which has checked it, but not from the user.
func (c *Controller) owner(caller api.Caller, uid uint32, gid *uint32) (account.Account, error) {
	if !c.actsFor(caller, uid) {
		return account.Account{}, api.Denied("uid %d may not act for uid %d; only root and Slurm's user may", caller.UID, uid)
	}
	owner, err := account.Lookup(uid)
	if errors.Is(err, account.ErrUnknown) {
		owner, err = account.Account{User: model.User{UID: uid, GID: caller.GID}}, nil
		if caller.UID != uid || !onAdminHost(caller) {
			owner.GID = nobodyGID
		}
	}
	if err != nil {
		return owner, api.Failed("look up uid %d: %w", uid, err)
	}
	if gid != nil && *gid != owner.GID {
		if !c.isOperator(caller) && (*gid != caller.GID || !onAdminHost(caller)) && !slices.Contains(owner.Groups, *gid) {
			return owner, api.Denied("uid %d is not in group %d; give one of its own groups", uid, *gid)
		}
		owner.GID = *gid
	}
	return owner, nil
}

// nobodyGID is the group of an owner who has no account here and named no group.
const nobodyGID = 65534
