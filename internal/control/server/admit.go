package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// gatherLimit is how long a controller that has just started waits for its
// servers, so that the first to connect does not get every buffer.
const gatherLimit = 4 * time.Second

// admit places the queued buffers that fit, oldest first. One that does not fit
// lets younger ones pass, since it may be waiting for a hold of days to end.
func (c *Controller) admit(l *ledger) {
	c.keepManager(l)
	c.followAwaited()
	for _, e := range c.inOrder(func(b *model.Buffer) bool { return b.Phase == model.Queued && len(b.Awaits) == 0 }) {
		err := c.dependency(e.work)
		if err == nil {
			err = c.place(l, e)
		}
		if err != nil && err.Error() != e.work.Reason {
			c.edit(e, func(b *model.Buffer) { b.Reason = err.Error() })
		}
	}
}

func (c *Controller) place(l *ledger, e *entry) error {
	b := e.work
	if b.Capacity == 0 {
		borrowed := c.borrowServers(b)
		mover := cmp.Or(pick(borrowed, b), c.anyServer(b))
		if mover == "" && b.UsesMover() {
			return errors.New("waiting for a storage server to connect")
		}
		c.edit(e, func(b *model.Buffer) {
			b.Borrowed = borrowed
			b.Place(nil, mover, time.Now())
		})
		return nil
	}
	pool, found := c.pool(b.Pool)
	if !found {
		return fmt.Errorf("waiting for pool %s, which is no longer in the configuration", b.Pool)
	}
	manager, err := c.managerFor(pool)
	if err != nil {
		return err
	}
	raw, err := l.allotRaw(pool, b)
	if err != nil {
		return err
	}
	slices, err := l.besides(raw).allot(pool, b, b.Capacity-model.Usable(raw))
	if err != nil {
		return err
	}
	v := &model.Volume{ID: b.ID, Pool: pool.Name, Backend: pool.Backend, Owner: b.Owner, Path: pool.Path, Layout: pool.Layout}
	v.Raw, v.NodeDevices = raw, b.NodeDevices
	if manager != nil {
		v.Manager, v.Label = manager, volumeLabel(b)
	}
	v.Add(slices)
	if pool.onDrives() {
		v.Secret = rand.Text()
	}
	if pool.Cost.VolumePorts > 0 {
		v.Port, err = l.claimPorts(slices[0].Host, pool.Cost.VolumePorts)
		if err != nil {
			return err
		}
	}
	l.enter(v)
	c.edit(e, func(b *model.Buffer) { b.Place(v, pick((&model.Volume{Slices: slices}).Hosts(), b), time.Now()) })
	return nil
}

// dependency says what a queued buffer must wait for, other than space.
func (c *Controller) dependency(b *model.Buffer) error {
	if time.Since(c.started) < gatherLimit {
		for name, h := range c.hosts {
			if h.Is(model.StorageRole) && h.Joined.Before(c.started) && c.surveys[name] == nil {
				return fmt.Errorf("waiting for %s to connect", name)
			}
		}
	}
	for _, use := range b.Uses {
		if other := c.active[use.ID]; other == nil || other.work.Phase != model.Ready {
			return fmt.Errorf("waiting for the persistent buffer %s to be made", use.Name)
		}
	}
	for _, earlier := range c.named[b.Name] {
		old := earlier.work
		if old.Serial >= b.Serial || old.Persistent || b.Persistent || !old.HeldUntil.IsZero() {
			continue
		}
		// The two share mount points, and this run's input may be that one's output.
		saving := old.Phase == model.StagingOut || old.Phase == model.Finished && old.Ran()
		if old.Phase == model.Detaching || old.Phase == model.Unswapping && slices.ContainsFunc(old.Swapping, c.connected) || saving && old.Owner.UID == b.Owner.UID {
			return errors.New("waiting for an earlier run with this job id to be saved")
		}
	}
	return nil
}

// borrowServers returns the connected servers of the persistent buffers that a job stages.
func (c *Controller) borrowServers(b *model.Buffer) (servers []string) {
	stages := slices.Concat(b.Request.StageIn, b.Request.StageOut)
	for _, use := range b.Uses {
		if !slices.ContainsFunc(stages, func(s model.Stage) bool { return s.Type == model.List || s.Buffer.Persistent == use.Name }) {
			continue
		}
		for _, host := range c.active[use.ID].work.Volume.Hosts() {
			if c.connected(host) && !c.hosts[host].Drained && !slices.Contains(servers, host) {
				servers = append(servers, host)
			}
		}
	}
	return servers
}

func (c *Controller) enqueue(caller *api.Caller, b *model.Buffer) *entry {
	b.ID = model.ID(newID())
	b.Serial, b.Created, b.Phase, b.Request = c.lastSerial+1, time.Now(), model.Queued, normal(b.Request)
	e := c.add(b)
	c.auditBuffer(caller, "create", b, b.Capacity.String()+" in pool "+b.Pool)
	c.touch(e)
	c.reconcile(e)
	return e
}

// newID returns an identity for a buffer or a drive.
func newID() string { return strings.ToLower(rand.Text()[:12]) }

// normal returns r as it reads back from the store, so that requests compare equal across a restart.
func normal(r model.Request) model.Request { return *store.Clone(&r) }

// anyServer spreads buffers that need no particular server over the connected ones.
func (c *Controller) anyServer(b *model.Buffer) string {
	servers := slices.DeleteFunc(slices.Sorted(maps.Keys(c.links)), func(name string) bool {
		h := c.hosts[name]
		return h == nil || !h.Is(model.StorageRole) || h.Drained
	})
	return pick(servers, b)
}

func pick(hosts []string, b *model.Buffer) string {
	if len(hosts) == 0 {
		return ""
	}
	return hosts[int(b.Serial)%len(hosts)]
}
