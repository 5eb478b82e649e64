package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

// managerName is the buffer that holds Lustre's MGS. No user's buffer can have a dash in its name.
const managerName = "lustre-mgs"

// managerPause separates attempts to make an MGS.
const managerPause = 30 * time.Second

// keepManager places an MGS as soon as a pool that needs one has room for it.
// As a buffer, it is made, served after a reboot and erased like any other.
func (c *Core) keepManager() {
	var failed map[string]string
	if last := c.latest(managerName, true); last != nil {
		if step := last.work.Steps[model.Create]; step != nil {
			failed = step.Errors
		}
		if last.work.Phase != model.Released {
			return
		}
		if again := last.work.Released.Add(managerPause); last.work.Reason != "" && !c.passed(again) {
			c.reviewAt(again)
			return
		}
	}
	for _, p := range c.Pools {
		if !p.Cost.Managed {
			continue
		}
		pool, own := c.ledger().drives(p, c.surveyed), c.findDrive(c.ManagerDrive)
		if c.ManagerDrive != "" {
			pool.Drives = slices.DeleteFunc(pool.Drives, func(d model.Drive) bool { return own == nil || d.ID != own.ID })
		}
		if others := slices.DeleteFunc(slices.Clone(pool.Drives), func(d model.Drive) bool { return failed[d.Host] != "" }); len(others) > 0 {
			pool.Drives = others // one sick server must not hold up every job
		}
		if own != nil && own.Length < placement.Cell(p.Grain, p.Cost) { // an MGS needs little, and no MDT
			pool.Grain, pool.Cost.Overhead = p.Cost.MinSlice, p.Cost.MinSlice/4
		}
		placed, err := pool.Place(placement.Request{Capacity: pool.Grain, WholeDrives: own != nil})
		if err != nil {
			continue
		}
		e := c.enqueue(nil, &model.Buffer{Name: managerName, Persistent: true, Persistence: model.Persistence{Service: true}, Pool: p.Name, Owner: model.User{Name: "root"}})
		v := &model.Volume{ID: e.work.ID, Pool: p.Name, Backend: p.Backend, Manages: true}
		v.Add(placed)
		c.edit(e, func(b *model.Buffer) { b.Place(v, "", c.now) })
		return
	}
}

// managerFor returns the manager that a new volume in the pool needs, if any, or what it must wait for.
func (c *Core) managerFor(p Pool) (*model.Manager, error) {
	if !p.Cost.Managed {
		return nil, nil
	}
	switch e := c.latest(managerName, true); {
	case e != nil && e.work.Phase == model.Ready:
		host := e.work.Volume.Slices[0].Host
		if !c.Connected(host) {
			return nil, fmt.Errorf("waiting for %s, which has Lustre's MGS", host)
		}
		return &model.Manager{Buffer: e.work.ID, Host: host}, nil
	case e != nil && e.work.Reason != "":
		return nil, fmt.Errorf("waiting for Lustre's MGS, whose %s", e.work.Reason)
	case e != nil && e.work.Phase != model.Released:
		return nil, errors.New("waiting for Lustre's MGS to be made")
	}
	return nil, fmt.Errorf("waiting for Lustre's MGS, which needs %s adopted, empty and in service, on a server that is not drained", cmp.Or(c.ManagerDrive, "a drive"))
}

// dismissTenants clears the way to erase a manager, or says what still needs it.
func (c *Core) dismissTenants(service *model.Buffer) error {
	tenants := c.inOrder(func(b *model.Buffer) bool { return b.ManagedBy(service.ID) })
	live := slices.DeleteFunc(slices.Clone(tenants), func(e *entry) bool { return e.work.Phase == model.Erasing })
	if len(live) > 0 {
		return api.Failed("%s is needed by the buffers %s; end, destroy or discard them first", service.Name, strings.Join(names(live), ", "))
	}
	for _, e := range tenants {
		c.edit(e, func(b *model.Buffer) { b.ForgetManager(c.now) })
	}
	return nil
}

// volumeLabel names a file system. A leftover mount would join a later one of the same
// name, so it holds the serial, and a part of the identity in case the records were restored.
func volumeLabel(b *model.Buffer) string {
	serial := "0000" + strconv.FormatInt(int64(b.Serial), 36)
	return string(b.ID[:3]) + serial[len(serial)-5:]
}
