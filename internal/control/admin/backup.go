package admin

import (
	"context"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

func (a Admin) backup(ctx context.Context, caller api.Caller, _ api.Empty) (b api.Backup, err error) {
	if caller.UID != 0 || !slices.Contains(caller.Roles, model.ControllerRole) {
		return b, api.Denied("a backup holds the cluster's keys, so it needs root on a controller; you are uid %d on %s", caller.UID, caller.Host)
	}
	if a.ExportAuthority == nil {
		return b, api.Failed("a standalone daemon keeps its records beside its buffers; stop it, and copy its directory")
	}
	if err := a.change(ctx, caller, state.Note{Action: "backup"}); err != nil {
		return b, err
	}
	b.Version, b.Taken = api.BackupVersion, time.Now()
	b.Records, err = a.Store.Dump(ctx)
	if err != nil {
		return b, api.Unavailable("%w", err)
	}
	b.Authority, err = a.ExportAuthority()
	return b, err
}
