package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/placement"
	"dataaccelerator/internal/store"
)

func (c *Controller) putDrive(d *buffer.Drive) {
	c.drives[d.ID] = d
	c.stage("drive/"+string(d.ID), store.Drives.Put(string(d.ID), d))
}

func (c *Controller) deleteDrive(id buffer.DriveID) {
	delete(c.drives, id)
	c.stage("drive/"+string(id), store.Drives.Delete(string(id)))
}

// takeInventory updates the drives on record for a host. A label alone never
// makes a drive: after a restored backup it may cover slices that no record knows.
func (c *Controller) takeInventory(h *buffer.Host, l *link, inventory *api.Inventory) {
	// Addresses end up in other hosts' firewalls and files.
	if !isAddress(inventory.Address) {
		inventory.Address = ""
	}
	if !buffer.LNetPattern.MatchString(inventory.LNet) {
		inventory.LNet = ""
	}
	if _, _, err := net.SplitHostPort(inventory.Listen); err != nil || !h.Is(buffer.ControllerRole) {
		inventory.Listen = ""
	}
	inventory.Rails = slices.DeleteFunc(inventory.Rails, func(r buffer.Rail) bool { return !isAddress(r.Address) })
	if !reflect.DeepEqual(h.HostFacts, inventory.HostFacts) {
		h.HostFacts = inventory.HostFacts
		c.putHost(h)
		for _, e := range c.active {
			if e.saved != nil {
				c.dispatch(e)
			}
		}
	}
	l.devices = inventory.Devices
	for _, d := range c.drives {
		if d.Host != h.Name {
			continue
		}
		now := *d
		i := slices.IndexFunc(l.devices, func(device buffer.Device) bool { return device.ID == d.ID })
		if now.Missing = i < 0; !now.Missing {
			now.Device = l.devices[i]
		}
		if now != *d {
			c.putDrive(&now)
		}
	}
}

// quarantine takes out of service the drives that a host blames, and returns those on which it is believed.
func (c *Controller) quarantine(host string, v *buffer.Volume, faults map[buffer.DriveID]string) map[buffer.DriveID]string {
	for id, fault := range faults {
		d := c.drives[id]
		if d == nil || d.Host != host || fault == "" || !slices.Contains(v.Drives(), id) {
			delete(faults, id)
		} else if d.Fault == "" {
			d.Fault = fault
			c.putDrive(d)
			c.audit(nil, buffer.Event{Action: "quarantine", Object: string(id), Detail: d.Host + ":" + d.Path + ": " + fault})
		}
	}
	return faults
}

func isAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Zone() == ""
}

func (c *Controller) adopt(ctx context.Context, caller api.Caller, r api.AdoptRequest) (api.DriveStatus, error) {
	if err := c.RequireAdmin(caller); err != nil {
		return api.DriveStatus{}, err
	}
	pool, found := c.pool(r.Pool)
	if !found || !pool.onDrives() {
		return api.DriveStatus{}, api.Invalid("%q is no pool of drives; dacctl pools lists the pools", cmp.Or(r.Pool, pool.Name))
	}
	// The caller may go away, but a label must not be left without its record.
	ctx = context.WithoutCancel(ctx)
	if err := c.runErrand(ctx, r.Host, api.Errand{}); err != nil {
		return api.DriveStatus{}, err
	}
	d := &buffer.Drive{Host: r.Host, Pool: pool.Name, Missing: true}
	d.ID, d.Path = buffer.DriveID(strings.ToLower(rand.Text()[:12])), r.Path
	adopted := false
	err := c.administer(ctx, func() error {
		if h := c.hosts[r.Host]; h == nil || !h.Is(buffer.StorageRole) {
			return api.Failed("%s lacks the storage role; join it again with a token that has it", r.Host)
		}
		known := c.findDrive(r.Host + ":" + r.Path)
		if adopted = known != nil && !known.Missing; !adopted {
			c.putDrive(d)
			c.audit(&caller, buffer.Event{Action: "adopt", Object: string(d.ID), Detail: r.Host + ":" + r.Path})
			return nil
		}
		if d = known; d.Fault != "" {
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
func (c *Controller) label(ctx context.Context, d *buffer.Drive, force bool) error {
	refusal := c.runErrand(ctx, d.Host, api.Errand{Adopt: d.Path, Drive: d.ID, Force: force})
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

// findDrive takes an id or HOST:PATH. A drive that is there comes before one that had its path.
func (c *Controller) findDrive(name string) *buffer.Drive {
	found := c.drives[buffer.DriveID(name)]
	for _, d := range c.drives {
		if d.Host+":"+d.Path == name && (found == nil || found.Missing) {
			found = d
		}
	}
	return found
}

func (c *Controller) changeDrive(ctx context.Context, caller api.Caller, r api.ChangeRequest) (api.Empty, error) {
	if err := c.RequireAdmin(caller); err != nil {
		return api.Empty{}, err
	}
	var removed buffer.Drive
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
		c.audit(&caller, buffer.Event{Action: string(r.Change), Object: string(d.ID), Detail: d.Host + ":" + d.Path})
		return nil
	})
	if err == nil && removed.ID != "" && !removed.Missing {
		if err := c.runErrand(ctx, removed.Host, api.Errand{Forget: true, Drive: removed.ID}); err != nil {
			slog.Warn("a removed drive keeps its label, so adopting it again needs --force", "drive", removed.ID, "error", err)
		}
	}
	return api.Empty{}, err
}

func (c *Controller) buffersOnDrive(id buffer.DriveID) []*entry {
	return c.inOrder(func(b *buffer.Buffer) bool { return slices.Contains(b.Volume.Drives(), id) })
}

func (c *Controller) listDrives(ctx context.Context, caller api.Caller, _ api.Empty) (api.DrivesResponse, error) {
	if err := c.RequireAdmin(caller); err != nil {
		return api.DrivesResponse{}, err
	}
	c.rescan(ctx, func(h *buffer.Host) bool { return h.Is(buffer.StorageRole) })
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

const rescanLimit = 10 * time.Second

// rescan has some hosts take their inventory. One that is slow keeps its last answer.
func (c *Controller) rescan(ctx context.Context, chosen func(*buffer.Host) bool) {
	ctx, cancel := context.WithTimeout(ctx, rescanLimit)
	defer cancel()
	var scans sync.WaitGroup
	c.mu.Lock()
	for name := range c.links {
		if chosen(c.hosts[name]) {
			scans.Go(func() { _ = c.runErrand(ctx, name, api.Errand{}) })
		}
	}
	c.mu.Unlock()
	scans.Wait()
	_ = c.administer(ctx, func() error { return nil }) // so that dacctl pools agrees with the answer
}

func candidateStatus(host string, device buffer.Device) api.DriveStatus {
	s := api.DriveStatus{Device: device, Host: host, State: "blank"}
	if device.ID != "" {
		s.Obstacle = "it has this cluster's label, but is not on record for this host, and may hold buffers"
	}
	if s.Obstacle != "" {
		s.State = "unavailable"
	}
	return s
}

func (c *Controller) driveStatus(l *ledger, d *buffer.Drive) api.DriveStatus {
	s := c.driveState(l, d)
	s.Buffers = names(c.buffersOnDrive(d.ID))
	return s
}

// driveState leaves out the buffers, which take long to find.
func (c *Controller) driveState(l *ledger, d *buffer.Drive) api.DriveStatus {
	s := api.DriveStatus{Device: d.Device, Host: d.Host, Pool: d.Pool, State: "active", Fault: d.Fault}
	if pool, found := c.pool(d.Pool); found {
		s.Usable, s.Free = placement.Pool{Grain: pool.Grain, Cost: pool.Cost, Taken: l.taken}.Room(*d)
	}
	switch {
	case d.Fault != "":
		s.State, s.Free = "quarantined", 0
	case !c.connected(d.Host):
		s.State = "offline"
	case d.Missing:
		s.State = "missing"
	case d.Warning != "":
		s.State, s.Free = "failing", 0
	case d.Drained || c.hosts[d.Host].Drained:
		s.State = "drained"
	}
	return s
}
