package controller

import (
	"slices"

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
	if b.Phase == buffer.Held && !b.Notified && !e.notifying {
		e.notifying = true
		go c.notify(e, b)
	}
}

func (e *entry) hasTask(host string, id api.TaskID) bool {
	return slices.ContainsFunc(e.assigned[host], func(t api.Task) bool { return t.TaskID == id })
}

// tasks derives each host's part from a record.
func (c *Controller) tasks(b *buffer.Buffer) map[string][]api.Task {
	volumes := map[string]buffer.Volume{}
	if b.Volume != nil {
		volumes[""] = *b.Volume
	}
	for _, use := range b.Uses {
		if other := c.active[use.ID]; other != nil && other.saved != nil && other.saved.Volume != nil {
			volumes[use.Name] = *other.saved.Volume
		}
	}
	assigned := map[string][]api.Task{}
	assign := func(hosts []string, action buffer.Action, attempt int) {
		task := api.Task{
			TaskID: api.TaskID{
				Buffer: b.ID, Action: action, Attempt: attempt,
				Hurry: action == buffer.Detach && (b.Want.Drop != "" || !b.Ran()),
			},
			Token: b.Name, Owner: b.Owner, Volumes: volumes, Private: b.Request.Job.Has(buffer.Private),
			Staging: b.Staging(action),
		}
		for _, host := range hosts {
			assigned[host] = append(assigned[host], task)
		}
	}
	if b.Steps[buffer.Create].Succeeded() && b.Phase != buffer.Erasing {
		assign(b.Volume.Hosts(), api.Serve, 1)
	}
	switch action, step := b.Current(); {
	case b.Phase == buffer.Attaching || b.Phase == buffer.Running:
		// The order stands while the job runs, so a node that restarts keeps its mounts.
		assign(b.Want.Nodes, buffer.Attach, b.Steps[buffer.Attach].Attempt)
	case step != nil:
		assign(step.Pending, action, step.Attempt)
	}
	return assigned
}
