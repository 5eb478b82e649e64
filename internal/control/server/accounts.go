package server

import (
	"errors"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
)

// resolveShares looks names up on this host. Taking access away needs no
// lookup, so that it works for an account that has been deleted.
func resolveShares(r api.ShareRequest) ([]model.Share, error) {
	if len(r.Users)+len(r.Groups) > state.MaxShares {
		return nil, state.TooManyShares()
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

// owner looks up the user that a caller wants a buffer for.
func (c *Controller) owner(caller api.Caller, uid uint32) (_ state.Account, home string, _ error) {
	if err := c.RequireActsFor(caller, uid); err != nil {
		return state.Account{}, "", err
	}
	found, err := account.Lookup(uid)
	switch {
	case errors.Is(err, account.ErrUnknown):
		return state.UnknownAccount(caller, uid), "", nil
	case err != nil:
		return state.Account{}, "", api.Failed("look up uid %d: %w", uid, err)
	}
	return state.Account{User: found.User, Groups: found.Groups}, found.Home, nil
}

// guest returns the caller's account, which decides the shared buffers that it sees.
func (c *Controller) guest(caller api.Caller) state.Account {
	if !c.IsOperator(caller) {
		if found, err := account.Lookup(caller.UID); err == nil {
			return state.Account{User: found.User, Groups: found.Groups}
		}
	}
	return state.Account{User: model.User{UID: caller.UID, GID: state.NobodyGID}}
}
