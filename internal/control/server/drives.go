package server

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

func (c *Controller) putDrive(d *model.Drive) {
	c.drives[d.ID] = d
	c.stage("drive/"+string(d.ID), store.Drives.Put(string(d.ID), d))
}

func (c *Controller) deleteDrive(id model.DriveID) {
	delete(c.drives, id)
	c.stage("drive/"+string(id), store.Drives.Delete(string(id)))
}

// quarantine takes out of service the drives that a host blames, and returns those on which it is believed.
func (c *Controller) quarantine(host string, v *model.Volume, faults map[model.DriveID]string) map[model.DriveID]string {
	for id, fault := range faults {
		d := c.drives[id]
		if d == nil || d.Host != host || fault == "" || !slices.Contains(v.Drives(), id) {
			delete(faults, id)
		} else if d.Fault == "" {
			d.Fault = fault
			c.putDrive(d)
			c.audit(nil, model.Event{Action: "quarantine", Object: string(id), Detail: d.Host + ":" + d.Path + ": " + fault})
		}
	}
	return faults
}

// findDrive takes an id or HOST:PATH. A drive that is there comes before one that had its path.
func (c *Controller) findDrive(name string) *model.Drive {
	found := c.drives[model.DriveID(name)]
	for _, d := range c.drives {
		if d.Host+":"+d.Path == name && (found == nil || found.Missing) {
			found = d
		}
	}
	return found
}

func (c *Controller) changeDrive(ctx context.Context, caller api.Caller, r api.ChangeRequest) (api.Empty, error) {
	var removed model.Drive
	err := c.administer(ctx, func() error {
		d := c.findDrive(r.Name)
		if d == nil {
			return api.NotFound("no adopted drive is named %q; give an id or HOST:PATH from dacctl drives", r.Name)
		}
		switch r.Change {
		case api.Drain, api.Undrain:
			d.Drained = r.Change == api.Drain
			c.putDrive(d)
		case api.Remove:
			if err := c.vacate(r.Name, c.buffersOnDrive(d.ID), r.Force && (d.Missing || d.Fault != ""), "", d.ID); err != nil {
				return err
			}
			removed = *d
			c.deleteDrive(d.ID)
		default:
			return unknownChange(r.Change)
		}
		c.audit(&caller, model.Event{Action: string(r.Change), Object: string(d.ID), Detail: d.Host + ":" + d.Path})
		return nil
	})
	if err == nil && removed.ID != "" && !removed.Missing {
		if err := c.runErrand(ctx, removed.Host, api.HostRequest{Forget: true, Drive: removed.ID}); err != nil {
			slog.Warn("a removed drive keeps its label, so adopting it again needs --force", "drive", removed.ID, "error", err)
		}
	}
	return api.Empty{}, err
}

func (c *Controller) buffersOnDrive(id model.DriveID) []*entry {
	return c.inOrder(func(b *model.Buffer) bool { return slices.Contains(b.Volume.Drives(), id) })
}

func (c *Controller) listDrives(ctx context.Context, _ api.Caller, _ api.Empty) (api.DrivesResponse, error) {
	c.rescan(ctx, func(h *model.Host) bool { return h.Is(model.StorageRole) })
	c.mu.Lock()
	defer c.mu.Unlock()
	l, drives := c.ledger(), []api.DriveStatus{}
	for _, d := range c.drives {
		drives = append(drives, c.driveStatus(l, d))
	}
	for host, link := range c.links {
		for _, device := range link.devices {
			if d := c.drives[device.ID]; d == nil || d.Host != host {
				drives = append(drives, candidateStatus(host, device))
			}
		}
	}
	slices.SortFunc(drives, compareDrives)
	return api.DrivesResponse{Drives: drives}, nil
}

func compareDrives(a, b api.DriveStatus) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path))
}

func candidateStatus(host string, device model.Device) api.DriveStatus {
	s := api.DriveStatus{Device: device, Host: host, State: api.DriveBlank}
	if device.ID != "" {
		s.Obstacle = "it has this cluster's label, but is not on record for this host, and may hold buffers"
	}
	if s.Obstacle != "" {
		s.State = api.DriveUnavailable
	}
	return s
}

func (c *Controller) driveStatus(l *ledger, d *model.Drive) api.DriveStatus {
	s := c.driveState(l, d)
	s.Buffers = names(c.buffersOnDrive(d.ID))
	return s
}

// driveState leaves out the buffers, which take long to find.
func (c *Controller) driveState(l *ledger, d *model.Drive) api.DriveStatus {
	s := api.DriveStatus{Device: d.Device, Host: d.Host, Pool: d.Pool, State: api.DriveActive, Fault: d.Fault}
	if pool, found := c.pool(d.Pool); found {
		s.Usable, s.Free = placement.Pool{Grain: pool.Grain, Cost: pool.Cost, Taken: l.taken}.Room(*d)
	}
	switch {
	case d.Fault != "":
		s.State, s.Free = api.DriveQuarantined, 0
	case !c.connected(d.Host):
		s.State = api.DriveOffline
	case d.Missing:
		s.State = api.DriveMissing
	case d.Warning != "":
		s.State, s.Free = api.DriveFailing, 0
	case d.Drained || c.hosts[d.Host].Drained:
		s.State = api.DriveDrained
	}
	return s
}
