package controller

import (
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// staging adds the site's choices to what an action copies.
func (c *Controller) staging(b *buffer.Buffer, action buffer.Action, attempt int) buffer.Staging {
	action, _ = api.Helped(action)
	s := b.Staging(action, attempt)
	if action.Copies() {
		s.Verify, s.Helpers = s.Verify || c.Verify, len(b.Helpers())
		if mover := c.hosts[b.Mover]; mover != nil && action == buffer.Tend {
			s.Address = mover.Address
		}
		s.Rate = min(c.Bandwidth, buffer.KiB) // its real share follows at once
	}
	return s
}

// relay passes a letter between a copy's leader and its helpers, and between no others.
func (c *Controller) relay(from string, m api.Mail) {
	e := c.active[m.Task.Buffer]
	if e == nil || !e.hasTask(from, m.Task) {
		return
	}
	to, task := []string{m.Peer}, m.Task
	if copying, helps := api.Helped(task.Action); helps {
		to, task.Action = []string{e.saved.Mover}, copying
	} else if task.Action = api.Help(copying); m.Peer == "" {
		to = e.saved.Helpers()
	}
	for _, host := range to {
		if e.hasTask(host, task) {
			c.mail(host, api.Mail{Task: task, Letter: buffer.Letter{Peer: from, Body: m.Body}})
		}
	}
}

func (c *Controller) mail(host string, m api.Mail) {
	if l := c.links[host]; l != nil && len(l.unsent.Mail) < api.MaxMail {
		l.unsent.Mail = append(l.unsent.Mail, m)
		l.news.Set()
	}
}
