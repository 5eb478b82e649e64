package state

import (
	"cmp"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// attachments returns what a job mounts, with no secret beyond the keys for that.
func (c *Core) attachments(b *model.Buffer) (all protocol.Attachments) {
	if b.Volume != nil {
		all = append(all, protocol.Attachment{Volume: c.addressed(b.Volume).ForClient(model.OwnAccess)})
	}
	for _, use := range b.Uses {
		used := c.active[use.ID]
		if used == nil || used.saved == nil || used.saved.Volume == nil {
			continue
		}
		v := c.addressed(used.saved.Volume).ForClient(cmp.Or(use.Guest, model.OwnAccess))
		all = append(all, protocol.Attachment{Name: use.Name, Volume: v})
	}
	return all
}

// mountTasks returns a function that gives each of a job's nodes its task.
func (l *orderList) mountTasks() func(node string) protocol.MountTask {
	b, served := l.buffer, l.served
	common := protocol.MountTask{
		Job: jobOf(b), Attachments: l.core.attachments(b), Private: b.Request.Job.Has(model.Private),
		Extras: protocol.Extras{Cache: b.Services().Cache, Objects: b.Request.Job.Has(model.Object)},
	}
	// A mount starts from the first slice. Hundreds, sent to thousands of nodes, would be most of pre_run.
	for i := range common.Attachments {
		v := &common.Attachments[i].Volume
		v.Slices = v.Slices[:min(len(v.Slices), 1)]
		v.Made, v.Damaged = min(v.Made, 1), false
	}
	return func(node string) protocol.MountTask {
		task := common
		index, given := slices.BinarySearch(b.Want.Nodes, node)
		task.Gauge = served != nil && given && index == 0
		if served != nil && served.NodeDevices.Count > 0 {
			task.Extras.NodeDevice = new(served.NodeDevice(index))
		}
		return task
	}
}
