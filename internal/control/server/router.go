package server

import (
	"sync"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// A router forwards the messages between a copy's leader and its helpers. It has a lock
// of its own, so that copies and the core's decisions never wait for each other.
type router struct {
	mu     sync.RWMutex
	routes map[model.ID]state.Routes
	// links holds the connections whose first orders are queued, since no message may come before those.
	links map[string]*connection
}

func newRouter() *router {
	return &router{routes: map[model.ID]state.Routes{}, links: map[string]*connection{}}
}

// update takes the routes that the core has published.
func (r *router) update(changed map[model.ID]state.Routes) {
	if len(changed) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, routes := range changed {
		if len(routes) == 0 {
			delete(r.routes, id)
		} else {
			r.routes[id] = routes
		}
	}
}

func (r *router) add(host string, conn *connection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links[host] = conn
}

func (r *router) remove(host string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, host)
}

// forward drops a message that has no route or whose receiver is away, and all those of a link that has been replaced.
func (r *router) forward(from string, conn *connection, messages []protocol.TaskMessage) {
	if len(messages) == 0 {
		return
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.links[from] != conn {
		return
	}
	byHost := map[string][]protocol.TaskMessage{}
	for _, m := range messages {
		to, forwarded := r.routes[m.Task.Buffer].Forward(from, m)
		for _, host := range to {
			byHost[host] = append(byHost[host], forwarded)
		}
	}
	for host, forwarded := range byHost {
		r.links[host].queue(&protocol.Orders{Tasks: map[model.ID][]protocol.Task{}, Messages: forwarded})
	}
}
