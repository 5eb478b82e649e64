package server

import (
	"cmp"
	"context"
	"errors"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

func (c *Controller) adopt(ctx context.Context, caller api.Caller, r api.AdoptRequest) (api.DriveStatus, error) {
	pool, found := c.pool(r.Pool)
	if !found || !pool.onDrives() {
		return api.DriveStatus{}, api.Invalid("%q is no pool of drives; dacctl pools lists the pools", cmp.Or(r.Pool, pool.Name))
	}
	// The caller may go away, but a label must not be left without its record.
	ctx = context.WithoutCancel(ctx)
	listed, err := c.require(ctx, r.Host, api.HostRequest{Identify: r.Path})
	if err != nil {
		return api.DriveStatus{}, err
	}
	r.Path = cmp.Or(listed.Path, r.Path) // it may be a link, as in /dev/disk/by-id
	d := &model.Drive{Host: r.Host, Pool: pool.Name, Missing: true}
	d.ID, d.Path = model.DriveID(newID()), r.Path
	adopted := false
	err = c.administer(ctx, func() error {
		if h := c.hosts[r.Host]; h == nil || !h.Is(model.StorageRole) {
			return api.Failed("%s lacks the storage role; join it again with a token that has it", r.Host)
		}
		known := c.findDrive(r.Host + ":" + r.Path)
		adopted = known != nil && !known.Missing
		if !adopted {
			c.putDrive(d)
			c.audit(&caller, model.Event{Action: "adopt", Object: string(d.ID), Detail: r.Host + ":" + r.Path})
			return nil
		}
		d = known
		if d.Fault != "" {
			return api.Failed("%s:%s is quarantined; to erase it and use it again, first run: dacctl drives remove %s", r.Host, r.Path, d.ID)
		} else if d.Pool != pool.Name {
			return api.Failed("%s:%s is in pool %s; remove it from there first", r.Host, r.Path, d.Pool)
		}
		return nil
	})
	if err == nil && !adopted {
		err = c.label(ctx, d, r.Force)
	}
	if err != nil {
		return api.DriveStatus{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.driveStatus(c.ledger(), cmp.Or(c.drives[d.ID], d)), nil
}

// label has the host write a recorded drive's label, and drops the record if it refuses.
func (c *Controller) label(ctx context.Context, d *model.Drive, force bool) error {
	refusal := c.runErrand(ctx, d.Host, api.HostRequest{Adopt: d.Path, Drive: d.ID, Force: force})
	if errors.Is(refusal, errNoAnswer) {
		return api.Failed("%s has not finished erasing %s; dacctl drives shows it as missing until it has", d.Host, d.Path)
	}
	return c.administer(ctx, func() error {
		if now := c.drives[d.ID]; refusal != nil && now != nil && now.Missing {
			c.deleteDrive(d.ID)
		}
		return refusal
	})
}
