package server

import (
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// staging adds the site's choices to what an action copies.
func (c *Controller) staging(b *model.Buffer, action model.Action, attempt int) model.Staging {
	action, _ = api.Helped(action)
	s := b.Staging(action, attempt)
	if action.Copies() {
		s.Verify, s.Helpers = s.Verify || c.Verify, len(b.Helpers())
		if mover := c.hosts[b.Mover]; mover != nil && action == model.RunServices {
			s.Address = mover.Address
		}
		s.Rate = min(c.Bandwidth, model.KiB) // its real share follows at once
	}
	return s
}

// relay passes a letter between a copy's leader and its helpers, and between no others.
func (c *Controller) relay(from string, m api.TaskMessage) {
	e := c.active[m.Task.Buffer]
	if e == nil || !e.hasTask(from, m.Task) {
		return
	}
	to, task := []string{m.Peer}, m.Task
	if copying, helps := api.Helped(task.Action); helps {
		to, task.Action = []string{e.saved.Mover}, copying
	} else {
		task.Action = api.Help(copying)
		if m.Peer == "" {
			to = e.saved.Helpers()
		}
	}
	for _, host := range to {
		if e.hasTask(host, task) {
			c.mail(host, api.TaskMessage{Task: task, PeerMessage: model.PeerMessage{Peer: from, Body: m.Body}})
		}
	}
}

func (c *Controller) mail(host string, m api.TaskMessage) {
	if l := c.links[host]; l != nil && len(l.unsent.Messages) < api.MaxMessages {
		l.unsent.Messages = append(l.unsent.Messages, m)
		l.news.Set()
	}
}
