package server

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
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
	maps.DeleteFunc(e.progress, func(id api.TaskID, _ *model.Transfer) bool { return !e.hasTask(b.Mover, id) })
	c.trackCopies(e, before[b.Mover])
	if b.Phase == model.Held && !b.Notified && !e.work.Notified && !e.notifying {
		e.notifying = true
		go c.notify(e, b)
	}
}

func (e *entry) hasTask(host string, id api.TaskID) bool {
	return slices.ContainsFunc(e.assigned[host], func(t api.Task) bool { return t.TaskID == id })
}

// tasks derives each host's part from a record.
func (c *Controller) tasks(b *model.Buffer) map[string][]api.Task {
	assigned := map[string][]api.Task{}
	forClients, forServers := c.clientVolumes(b), c.serverVolumes(b)
	assign := func(hosts []string, action model.Action, attempt int, volumes map[string]model.Volume) {
		task := api.Task{
			TaskID: api.TaskID{
				Buffer: b.ID, Action: action, Attempt: attempt,
				Hurry: action == model.Detach && b.Hurried() || action == model.Unswap,
			},
			Token: b.Name, Persistent: b.Persistent, Owner: b.Owner, Volumes: volumes, Private: b.Request.Job.Has(model.Private),
			Staging: c.staging(b, action, attempt),
		}
		for _, host := range hosts {
			if action == model.Attach || action == model.Detach || action == model.Unswap {
				task.Extras = extras(b, forServers[""], host)
				task.Gauge = b.Volume != nil && len(b.Want.Nodes) > 0 && b.Want.Nodes[0] == host
			}
			assigned[host] = append(assigned[host], task)
		}
	}
	copying := func(action model.Action, attempt int) {
		assign([]string{b.Mover}, action, attempt, forClients)
		assign(b.Helpers(), api.Help(action), attempt, forClients)
	}
	if b.Steps[model.Create].Succeeded() && b.Phase != model.Erasing && b.Volume != nil {
		// A new attempt makes the servers take in a change of peers.
		revision := crc32.ChecksumIEEE([]byte(strings.Join(forServers[""].Peers, " "))) >> 1
		assign(b.Volume.Hosts(), api.Serve, int(revision), forServers)
	}
	if grow := b.Steps[model.Grow]; grow != nil {
		assign(grow.Pending, model.Grow, grow.Attempt, forServers)
	}
	if notify := b.Steps[model.Notify]; notify != nil && !notify.Over() {
		assign(notify.Pending, model.Notify, notify.Attempt, nil)
	}
	switch action, step := b.Current(); {
	case b.Phase == model.Attaching || b.Phase == model.Running:
		// The order stands while the job runs, so a node that restarts keeps its mounts.
		assign(b.Want.Nodes, model.Attach, b.Steps[model.Attach].Attempt, forNodes(forClients))
	case action == model.Create || action == model.Erase:
		assign(step.Pending, action, step.Attempt, forServers)
	case action == model.Detach:
		assign(step.Pending, action, step.Attempt, forNodes(forClients))
	case action.Copies() && len(step.Pending) > 0:
		copying(action, step.Attempt)
	case step != nil:
		assign(step.Pending, action, step.Attempt, forClients)
	}
	if attached(b) && b.Services().Any() && b.Want.Drop == "" {
		copying(model.RunServices, b.ServicesAttempt())
	}
	for _, m := range b.Moves {
		if m.State == model.MoveRunning {
			copying(model.RunMove, m.ID)
		}
	}
	return assigned
}

func extras(b *model.Buffer, v model.Volume, node string) api.Extras {
	e := api.Extras{Cache: b.Services().Cache, Objects: b.Request.Job.Has(model.Object)}
	if v.NodeDevices.Count > 0 {
		index, _ := slices.BinarySearch(b.Want.Nodes, node)
		e.NodeDevice = new(v.NodeDevice(index))
	}
	return e
}

// clientVolumes returns what a job mounts, with no secret beyond the keys for that.
func (c *Controller) clientVolumes(b *model.Buffer) map[string]model.Volume {
	volumes := map[string]model.Volume{}
	if b.Volume != nil {
		volumes[""] = c.addressed(b.Volume).ForClient(model.OwnAccess)
	}
	for _, use := range b.Uses {
		if other := c.active[use.ID]; other != nil && other.saved != nil && other.saved.Volume != nil {
			volumes[use.Name] = c.addressed(other.saved.Volume).ForClient(cmp.Or(use.Guest, model.OwnAccess))
		}
	}
	return volumes
}

// forNodes keeps only the slice that a mount starts from. Hundreds, sent to thousands of nodes, would be most of pre_run.
func forNodes(volumes map[string]model.Volume) map[string]model.Volume {
	brief := map[string]model.Volume{}
	for name, v := range volumes {
		v.Slices, v.Made, v.Damaged = v.Slices[:min(len(v.Slices), 1)], min(v.Made, 1), false
		brief[name] = v
	}
	return brief
}

// serverVolumes returns the buffer's own volume, with its secret and its peers.
func (c *Controller) serverVolumes(b *model.Buffer) map[string]model.Volume {
	if b.Volume == nil {
		return nil
	}
	hosts := b.Volume.Hosts()
	jobs := []*model.Buffer{b}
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
	return map[string]model.Volume{"": v}
}
