package state

import (
	"cmp"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

// DriveStatuses describes the adopted drives, and the other devices that servers have.
func (c *Core) DriveStatuses() []api.DriveStatus {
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
	return drives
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

// DriveStatus describes a drive as it is on record now, or else as it is given.
func (c *Core) DriveStatus(d model.Drive) api.DriveStatus {
	return c.driveStatus(c.ledger(), cmp.Or(c.drives[d.ID], &d))
}

func (c *Core) driveStatus(l *ledger, d *model.Drive) api.DriveStatus {
	s := c.driveState(l, d)
	s.Buffers = names(withoutSpares(c.buffersOnDrive(d.ID)))
	return s
}

// driveState leaves out the buffers, which take long to find.
func (c *Core) driveState(l *ledger, d *model.Drive) api.DriveStatus {
	s := api.DriveStatus{Device: d.Device, Host: d.Host, Pool: d.Pool, State: api.DriveActive, Fault: d.Fault}
	if pool, found := c.FindPool(d.Pool); found {
		s.Usable, s.Free = placement.Pool{Grain: pool.Grain, Cost: pool.Cost, Taken: l.taken}.Room(*d)
	}
	switch {
	case d.Fault != "":
		s.State, s.Free = api.DriveQuarantined, 0
	case !c.Connected(d.Host):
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
