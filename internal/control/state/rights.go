package state

import (
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// speaksForUsers is true of login and admin hosts. Compute nodes and storage
// servers are trusted less to say which user is calling.
func speaksForUsers(caller api.Caller) bool {
	return caller.OnAdminHost() || slices.Contains(caller.Roles, model.LoginRole)
}

// IsOperator is true of root and the Operators, on an admin host.
func (s *Settings) IsOperator(caller api.Caller) bool {
	return caller.OnAdminHost() && (caller.UID == 0 || slices.Contains(s.Operators, caller.UID))
}

// RequireAdmin refuses a caller who may not administer the cluster.
func (s *Settings) RequireAdmin(caller api.Caller) error {
	if !s.IsOperator(caller) {
		return api.Denied("this needs root, on a host with the admin role; you are uid %d on %s", caller.UID, caller.Host)
	}
	return nil
}

// actsFor reports whether the caller may do all that the user may.
func (s *Settings) actsFor(caller api.Caller, uid uint32) bool {
	themselves := caller.UID == uid && speaksForUsers(caller)
	return themselves || s.IsOperator(caller)
}

// RequireUserHost refuses calls that make, move or destroy buffers from hosts that are not there for that.
func RequireUserHost(caller api.Caller) error {
	if !speaksForUsers(caller) {
		return api.Denied("%s has neither the login nor the admin role; do this from a login node", caller.Host)
	}
	return nil
}

// manages reports whether the caller may treat b as their own. On a compute
// node that holds only while b is attached there.
func (c *Core) manages(caller api.Caller, b *model.Buffer) bool {
	if c.actsFor(caller, b.Owner.UID) {
		return true
	}
	ownerOrRoot := caller.UID == b.Owner.UID || caller.UID == 0
	if !ownerOrRoot || !slices.Contains(caller.Roles, model.ComputeRole) {
		return false
	}
	if !b.Persistent {
		return attachedTo(b, caller.Host)
	}
	return slices.ContainsFunc(c.users(b.ID), func(job *entry) bool {
		return job.work.Owner.UID == b.Owner.UID && attachedTo(job.work, caller.Host)
	})
}

func (c *Core) findOwn(caller api.Caller, name string) (*entry, error) {
	return c.find(name, func(b *model.Buffer) bool { return c.manages(caller, b) })
}

// An Account is a user, with the groups that the controller's host lists for them.
type Account struct {
	model.User
	Groups []uint32
}

// sees returns the test for the buffers that the caller manages, or that are shared with the caller's account.
func (c *Core) sees(caller api.Caller, guest Account) func(*model.Buffer) bool {
	return func(b *model.Buffer) bool {
		shared := speaksForUsers(caller) && b.Live() && sharedAccess(b, guest) != ""
		return shared || c.manages(caller, b)
	}
}

// sharedAccess returns the most that b's shares give the user, or "" for nothing.
func sharedAccess(b *model.Buffer, user Account) model.Access {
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

// NobodyGID is the group of a user who has no account on the controller's host, and named no group.
const NobodyGID = 65534

// RequireActsFor refuses a caller who may not ask for a buffer in a user's name.
func (s *Settings) RequireActsFor(caller api.Caller, uid uint32) error {
	if !s.actsFor(caller, uid) {
		return api.Denied("uid %d may not act for uid %d; only root and Slurm's user may", caller.UID, uid)
	}
	return nil
}

// UnknownAccount stands for a user whom the controller's host does not know.
func UnknownAccount(caller api.Caller, uid uint32) Account {
	if caller.UID == uid && caller.OnAdminHost() {
		return Account{User: model.User{UID: uid, GID: caller.GID}}
	}
	return Account{User: model.User{UID: uid, GID: NobodyGID}}
}

// RequireGroup refuses a group that the owner is not in. The scheduler has checked that, so it is believed, but a user is not.
func (s *Settings) RequireGroup(caller api.Caller, owner Account, gid uint32) error {
	callersOwn := gid == caller.GID && caller.OnAdminHost()
	vouched := callersOwn || s.IsOperator(caller)
	if !vouched && gid != owner.GID && !slices.Contains(owner.Groups, gid) {
		return api.Denied("uid %d is not in group %d; give one of its own groups", owner.UID, gid)
	}
	return nil
}
