package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// Enrol records a host that has proved its right to join. Repeating it
// succeeds, but a name that is taken under another enrolment is refused.
func (c *Controller) Enrol(ctx context.Context, h model.Host) error {
	if !model.NamePattern.MatchString(h.Name) {
		return api.Invalid("%q cannot name a host; use Slurm's node name, of up to 64 letters, digits, dots, dashes and underscores", h.Name)
	}
	return c.administer(ctx, func() error {
		known := c.hosts[h.Name]
		switch {
		case known == nil:
			h.Joined = time.Now()
			known, c.absent[h.Name] = &h, h.Joined
			c.audit(nil, model.Event{Action: "join", Object: h.Name, Detail: fmt.Sprint(h.Roles)})
		case known.Is(model.ControllerRole) && h.Is(model.ControllerRole):
			known.Enrolment = h.Enrolment // one that was restored has a new key
		case known.Enrolment != h.Enrolment:
			return api.Failed("a host named %s has already joined; run dacctl nodes remove %[1]s first, or choose another name", h.Name)
		}
		known.Roles = h.Roles
		c.putHost(known)
		return nil
	})
}

// Member returns the host that a certificate names, unless it has been removed since.
func (c *Controller) Member(name, enrolment string) (model.Host, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.hosts[name]; h != nil && h.Enrolment == enrolment {
		return *h, true
	}
	return model.Host{}, false
}

// Standbys returns the addresses of the other controllers.
func (c *Controller) Standbys() (addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.hosts {
		if h.Listen != "" && h.Name != c.Self {
			addresses = append(addresses, h.Listen)
		}
	}
	return addresses
}

func (c *Controller) putHost(h *model.Host) {
	c.hosts[h.Name] = h
	c.stage("host/"+h.Name, store.Hosts.Put(h.Name, h))
	c.updateSite()
}

// updateSite tells every host when the addresses of servers or controllers change.
func (c *Controller) updateSite() {
	var servers, controllers []string
	for _, h := range c.hosts {
		if h.Listen != "" {
			controllers = append(controllers, h.Listen)
		}
		if h.Is(model.StorageRole) {
			servers = append(servers, h.Addresses()...)
		}
	}
	slices.Sort(servers)
	slices.Sort(controllers)
	if slices.Equal(servers, c.site.Servers) && slices.Equal(controllers, c.site.Controllers) {
		return
	}
	c.site.Servers, c.site.Controllers = servers, controllers
	for _, l := range c.links {
		l.unsent.Site = new(c.site)
		l.news.Set()
	}
}

func (c *Controller) connected(host string) bool { return c.links[host] != nil }

func (c *Controller) longAbsent(host string) bool {
	since, absent := c.absent[host]
	return absent && time.Since(since) >= c.AbsenceLimit
}

// buffersOn lists, for each host, the buffers that it serves, copies or has attached.
func (c *Controller) buffersOn() map[string][]*entry {
	on := map[string][]*entry{}
	for _, e := range c.inOrder(not(inPhase(model.Released))) {
		b := e.work
		hosts := b.Volume.Hosts()
		if attached(b) {
			hosts = append(hosts, b.Want.Nodes...)
		}
		if b.Volume == nil && b.Mover != "" {
			hosts = append(append(hosts, b.Mover), b.Borrowed...)
		}
		for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
			on[host] = append(on[host], e)
		}
	}
	return on
}

func (c *Controller) listHosts(context.Context, api.Caller, api.Empty) (api.HostsResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return api.HostsResponse{Hosts: c.hostStatuses()}, nil
}

func (c *Controller) hostStatuses() []api.HostStatus {
	buffers, unclean, drives := c.buffersOn(), c.unclean(), map[string]int{}
	for _, d := range c.drives {
		drives[d.Host]++
	}
	all := []api.HostStatus{}
	for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
		h := c.hosts[name]
		s := api.HostStatus{
			Name: name, Roles: h.Roles, HostFacts: h.HostFacts, Connected: c.connected(name), Drained: h.Drained,
			Drives: drives[name], Buffers: len(buffers[name]), Leader: name == c.Self, Unclean: unclean[name], Link: h.Link,
		}
		if s.Connected {
			s.Traffic = c.links[name].traffic
		}
		all = append(all, s)
	}
	return all
}

func (c *Controller) changeHost(ctx context.Context, caller api.Caller, r api.ChangeRequest) (api.Empty, error) {
	return api.Empty{}, c.administer(ctx, func() error {
		h := c.hosts[r.Name]
		if h == nil {
			return api.NotFound("no host is named %q; dacctl nodes lists them", r.Name)
		}
		switch r.Change {
		case api.Drain, api.Undrain:
			h.Drained = r.Change == api.Drain
			c.putHost(h)
		case api.Remove:
			if err := c.removeHost(h, r.Force); err != nil {
				return err
			}
		default:
			return unknownChange(r.Change)
		}
		c.audit(&caller, model.Event{Action: string(r.Change), Object: h.Name})
		return nil
	})
}

func unknownChange(change api.Change) error {
	return api.Invalid("%q is no change; give drain, undrain or remove", change)
}

func (c *Controller) removeHost(h *model.Host, force bool) error {
	if h.Is(model.ControllerRole) && (c.connected(h.Name) || h.Name == c.Self) {
		return api.Failed("%s is a running controller, and cannot be removed; if another can lead, stop its dacd first", h.Name)
	}
	if err := c.vacate(h.Name, c.buffersOn()[h.Name], force && !c.connected(h.Name), h.Name, ""); err != nil {
		return err
	}
	for _, d := range c.drives {
		if d.Host == h.Name {
			c.deleteDrive(d.ID)
		}
	}
	if l := c.links[h.Name]; l != nil {
		l.cut()
	}
	delete(c.links, h.Name)
	delete(c.absent, h.Name)
	delete(c.surveys, h.Name)
	delete(c.hosts, h.Name)
	c.stage("host/"+h.Name, store.Hosts.Delete(h.Name))
	c.updateSite()
	return nil
}

// vacate refuses to let hardware go while buffers are on it. Dead hardware may
// go unerased, since adopting a drive again erases all of it.
func (c *Controller) vacate(name string, buffers []*entry, dead bool, host string, drive model.DriveID) error {
	if len(buffers) > 0 && !dead || slices.ContainsFunc(buffers, func(e *entry) bool { return e.work.Phase != model.Erasing }) {
		return api.Failed("%s still has the buffers %s; drain it, and remove it once they are gone. "+
			"If it is dead, end, destroy or discard them, and add --force", name, strings.Join(names(buffers), ", "))
	}
	for _, e := range buffers {
		if v := e.work.Volume; v != nil && v.Path != "" && c.anyServer(e.work) == "" {
			return api.Failed("no other server could erase the directory of %s; start or undrain one first", e.work.Name)
		}
	}
	for _, e := range buffers {
		c.edit(e, func(b *model.Buffer) { b.WriteOff(host, drive, c.anyServer(b), time.Now()) })
	}
	return nil
}
