package state

import (
	"maps"
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// buffersOn lists, for each host, the buffers that it serves, copies or has attached.
func (r *records) buffersOn() map[string][]*entry {
	on := map[string][]*entry{}
	for _, e := range r.inOrder(not(inPhase(model.Released))) {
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

// HostStatuses describes the members, in order of name.
func (c *Core) HostStatuses() []api.HostStatus {
	buffers, unclean, drives := c.buffersOn(), c.Unclean(), map[string]int{}
	for _, d := range c.drives {
		drives[d.Host]++
	}
	all := []api.HostStatus{}
	for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
		h := c.hosts[name]
		s := api.HostStatus{
			Name: name, Roles: h.Roles, HostFacts: h.HostFacts, Connected: c.Connected(name), Drained: h.Drained,
			Drives: drives[name], Buffers: len(withoutSpares(buffers[name])), Leader: name == c.Self, Unclean: unclean[name], Link: h.Link,
		}
		if s.Connected {
			s.Traffic = c.links[name].traffic
		}
		if why := c.Refusal(name); why != nil {
			s.Refused = why.String()
		}
		all = append(all, s)
	}
	return all
}

// linksOf returns the sum of some servers' measured links, or 0 if one has none, and a compute node's.
func (hw *hardware) linksOf(servers []string) (sum, node model.Size) {
	for _, name := range servers {
		if h := hw.hosts[name]; h != nil && h.Link > 0 {
			sum += h.Link
		} else {
			return 0, 0
		}
	}
	for _, h := range hw.hosts {
		if !h.Is(model.StorageRole) {
			node = max(node, h.Link)
		}
	}
	return sum, node
}
