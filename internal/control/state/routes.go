package state

import (
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// Routes says which hosts may exchange messages about one buffer's copies. It never
// changes once the core has published it, so messages are forwarded without the core.
type Routes []Route

// A Route joins the leader of one copy with its helpers.
type Route struct {
	// Task is the leader's.
	Task    protocol.TaskID
	Leader  string
	Helpers []string
}

// Forward returns the hosts that a message goes to, and the form in which they get it.
// It passes between a copy's leader and its helpers, and between no others.
func (routes Routes) Forward(from string, m protocol.TaskMessage) (to []string, forwarded protocol.TaskMessage) {
	// Only the body is passed on, since rates and room are the controller's to give.
	forwarded = protocol.TaskMessage{Task: m.Task, PeerMessage: model.PeerMessage{Peer: from, Body: m.Body}}
	forwarded.Task.Helping = !m.Task.Helping
	for _, r := range routes {
		leads := r.Task == m.Task && r.Leader == from
		switch {
		case r.Task == forwarded.Task && slices.Contains(r.Helpers, from):
			return []string{r.Leader}, forwarded
		case leads && m.Peer == "":
			return r.Helpers, forwarded
		case leads && slices.Contains(r.Helpers, m.Peer):
			return []string{m.Peer}, forwarded
		}
	}
	return nil, forwarded
}

// publishRoutes replaces a buffer's routes, given its earlier orders.
func (c *Core) publishRoutes(e *entry, before []order) {
	var routes Routes
	for _, o := range e.orders {
		if o.id.Helping {
			r := Route{Task: o.id, Leader: e.saved.Mover, Helpers: o.hosts}
			r.Task.Helping = false
			routes = append(routes, r)
		}
	}
	if routes == nil && !slices.ContainsFunc(before, func(o order) bool { return o.id.Helping }) {
		return
	}
	if c.effects.Routes == nil {
		c.effects.Routes = map[model.ID]Routes{}
	}
	c.effects.Routes[e.saved.ID] = routes
}
