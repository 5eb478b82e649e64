package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"dataaccelerator/internal/model"
)

// OfJob returns who acts for a job's user on this host. It gives up on a slow directory service when ctx ends.
func OfJob(ctx context.Context, u model.User) (Account, error) {
	var found Account
	answer := make(chan error, 1)
	go func() {
		var err error
		found, err = Lookup(u.UID)
		answer <- err
	}()
	select {
	case <-ctx.Done():
		return Account{}, context.Cause(ctx)
	case err := <-answer:
		if errors.Is(err, ErrUnknown) {
			u.Name = cmp.Or(u.Name, fmt.Sprint(u.UID))
			return Account{User: u, Groups: []uint32{u.GID}}, nil
		}
		return withGroup(found, u.GID), err
	}
}

// withGroup honours the job's choice of group only among those that this host grants.
func withGroup(a Account, gid uint32) Account {
	if slices.Contains(a.Groups, gid) {
		a.GID = gid
	}
	return a
}
