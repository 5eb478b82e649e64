package controller

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// dispatch acts on a stored record: it updates the assignments that have
// changed, and tells the owner of a new hold.
func (c *Controller) dispatch(e *entry) {
	b := e.saved
	before := e.assigned
	e.assigned = c.tasks(b)
	send := func(host string) {
		same := slices.EqualFunc(before[host], e.assigned[host], func(x, y api.Task) bool { return x.TaskID == y.TaskID })
		if l := c.links[host]; l != nil && !same {
			l.unsent.Tasks[b.ID] = e.assigned[host]
			l.news.Set()
		}
	}
	for host := range before {
		if e.assigned[host] == nil {
			send(host)
		}
	}
	for host := range e.assigned {
		send(host)
	}
	maps.DeleteFunc(e.progress, func(id api.TaskID, _ *buffer.Transfer) bool { return !e.hasTask(b.Mover, id) })
	c.trackCopies(e, before[b.Mover])
	if b.Phase == buffer.Held && !b.Notified && !e.work.Notified && !e.notifying {
		e.notifying = true
		go c.notify(e, b)
	}
}

func (e *entry) hasTask(host string, id api.TaskID) bool {
	return slices.ContainsFunc(e.assigned[host], func(t api.Task) bool { return t.TaskID == id })
}

// tasks derives each host's part from a record.
func (c *Controller) tasks(b *buffer.Buffer) map[string][]api.Task {
	assigned := map[string][]api.Task{}
	forClients, forServers := c.clientVolumes(b), c.serverVolumes(b)
	assign := func(hosts []string, action buffer.Action, attempt int, volumes map[string]buffer.Volume) {
		task := api.Task{
			TaskID: api.TaskID{
				Buffer: b.ID, Action: action, Attempt: attempt,
				Hurry: action == buffer.Detach && b.Hurried() || action == buffer.Unswap,
			},
			Token: b.Name, Persistent: b.Persistent, Owner: b.Owner, Volumes: volumes, Private: b.Request.Job.Has(buffer.Private),
			Staging: c.staging(b, action, attempt),
		}
		for _, host := range hosts {
			if action == buffer.Attach || action == buffer.Detach || action == buffer.Unswap {
				task.Extras = extras(b, forServers[""], host)
				task.Gauge = b.Volume != nil && len(b.Want.Nodes) > 0 && b.Want.Nodes[0] == host
			}
			assigned[host] = append(assigned[host], task)
		}
	}
	copying := func(action buffer.Action, attempt int) {
		assign([]string{b.Mover}, action, attempt, forClients)
		assign(b.Helpers(), api.Help(action), attempt, forClients)
	}
	if b.Steps[buffer.Create].Succeeded() && b.Phase != buffer.Erasing && b.Volume != nil {
		// A new attempt makes the servers take in a change of peers.
		revision := crc32.ChecksumIEEE([]byte(strings.Join(forServers[""].Peers, " "))) >> 1
		assign(b.Volume.Hosts(), api.Serve, int(revision), forServers)
	}
	if grow := b.Steps[buffer.Grow]; grow != nil {
		assign(grow.Pending, buffer.Grow, grow.Attempt, forServers)
	}
	if notify := b.Steps[buffer.Notify]; notify != nil && !notify.Over() {
		assign(notify.Pending, buffer.Notify, notify.Attempt, nil)
	}
	switch action, step := b.Current(); {
	case b.Phase == buffer.Attaching || b.Phase == buffer.Running:
		// The order stands while the job runs, so a node that restarts keeps its mounts.
		assign(b.Want.Nodes, buffer.Attach, b.Steps[buffer.Attach].Attempt, forNodes(forClients))
	case action == buffer.Create || action == buffer.Erase:
		assign(step.Pending, action, step.Attempt, forServers)
	case action == buffer.Detach:
		assign(step.Pending, action, step.Attempt, forNodes(forClients))
	case action.Copies() && len(step.Pending) > 0:
		copying(action, step.Attempt)
	case step != nil:
		assign(step.Pending, action, step.Attempt, forClients)
	}
	if attached(b) && b.Services().Any() && b.Want.Drop == "" {
		copying(buffer.Tend, b.ServicesAttempt())
	}
	for _, m := range b.Moves {
		if m.State == buffer.MoveRunning {
			copying(buffer.MoveOne, m.ID)
		}
	}
	return assigned
}

func extras(b *buffer.Buffer, v buffer.Volume, node string) api.Extras {
	e := api.Extras{Cache: b.Services().Cache, Objects: b.Request.Job.Has(buffer.Object)}
	if v.Seats.Count > 0 {
		index, _ := slices.BinarySearch(b.Want.Nodes, node)
		e.Seat = new(v.Seat(index))
	}
	return e
}

// clientVolumes returns what a job mounts, with no secret beyond the keys for that.
func (c *Controller) clientVolumes(b *buffer.Buffer) map[string]buffer.Volume {
	volumes := map[string]buffer.Volume{}
	if b.Volume != nil {
		volumes[""] = c.addressed(b.Volume).ForClient(buffer.OwnAccess)
	}
	for _, use := range b.Uses {
		if other := c.active[use.ID]; other != nil && other.saved != nil && other.saved.Volume != nil {
			volumes[use.Name] = c.addressed(other.saved.Volume).ForClient(cmp.Or(use.Guest, buffer.OwnAccess))
		}
	}
	return volumes
}

// forNodes keeps only the slice that a mount starts from. Hundreds, sent to thousands of nodes, would be most of pre_run.
func forNodes(volumes map[string]buffer.Volume) map[string]buffer.Volume {
	brief := map[string]buffer.Volume{}
	for name, v := range volumes {
		v.Slices, v.Made, v.Damaged = v.Slices[:min(len(v.Slices), 1)], min(v.Made, 1), false
		brief[name] = v
	}
	return brief
}

// serverVolumes returns the buffer's own volume, with its secret and its peers.
func (c *Controller) serverVolumes(b *buffer.Buffer) map[string]buffer.Volume {
	if b.Volume == nil {
		return nil
	}
	hosts := b.Volume.Hosts()
	jobs := []*buffer.Buffer{b}
	if b.Persistent {
		for _, e := range c.users(b.ID) {
			if e.saved != nil {
				jobs = append(jobs, e.saved)
			}
		}
	}
	for _, job := range jobs {
		hosts = append(append(hosts, job.Mover), job.Helpers()...)
		hosts = append(hosts, c.strayNodes(job)...)
		if attached(job) {
			hosts = append(hosts, job.Want.Nodes...)
		}
	}
	v := c.addressed(b.Volume)
	for _, name := range hosts {
		if h := c.hosts[name]; h != nil {
			v.Peers = append(v.Peers, h.Addresses()...)
		}
	}
	slices.Sort(v.Peers)
	v.Peers = slices.Compact(v.Peers)
	return map[string]buffer.Volume{"": v}
}
