package state

import (
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// addCopy orders a copy from the buffer's mover, and help with it from its other servers.
func (l *orderList) addCopy(id protocol.TaskID) {
	b := l.buffer
	task := forAll(protocol.Task{Copy: &protocol.CopyTask{
		Job: jobOf(b), Persistent: b.Persistent, Attachments: l.core.attachments(b), Staging: l.core.staging(b, id),
	}})
	l.add(id, []string{b.Mover}, task)
	id.Helping = true
	l.add(id, b.Helpers(), task)
}

// staging adds the site's choices to what a task copies.
func (c *Core) staging(b *model.Buffer, id protocol.TaskID) model.Staging {
	s := b.Staging(id.Action, id.Move)
	s.Verify = s.Verify || c.Verify
	s.Helpers = len(b.Helpers())
	s.Rate = min(c.Bandwidth, model.KiB) // its real rate follows at once
	if mover := c.hosts[b.Mover]; mover != nil && id.Action == model.RunServices {
		s.Address = mover.Address
	}
	return s
}

// relay passes a message between a copy's leader and its helpers, and between no others.
func (c *Core) relay(from string, m protocol.TaskMessage) {
	e := c.active[m.Task.Buffer]
	if e == nil || !e.hasTask(from, m.Task) {
		return
	}
	to := []string{m.Peer}
	switch {
	case m.Task.Helping:
		to = []string{e.saved.Mover}
	case m.Peer == "":
		to = e.saved.Helpers()
	}
	task := m.Task
	task.Helping = !task.Helping
	for _, host := range to {
		if e.hasTask(host, task) {
			c.send(host, task, model.PeerMessage{Peer: from, Body: m.Body})
		}
	}
}

func (c *Core) send(host string, task protocol.TaskID, m model.PeerMessage) {
	if c.Connected(host) {
		orders := c.ordersTo(host)
		orders.Messages = append(orders.Messages, protocol.TaskMessage{Task: task, PeerMessage: m})
	}
}
