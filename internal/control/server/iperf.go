package server

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

const (
	firstIperfPort = 5201
	// iperfPeers keeps the other end from being what limits a host.
	iperfPeers = 4
)

func (c *Controller) measureLinks(ctx context.Context, caller api.Caller, _ api.Empty) (none api.HostsResponse, _ error) {
	var servers, nodes []string
	addresses := map[string][]string{}
	c.mu.Lock()
	for _, h := range c.hostStatuses() {
		if h.Connected && slices.Contains(h.Roles, model.StorageRole) {
			servers, addresses[h.Name] = append(servers, h.Name), h.Addresses()
		} else if h.Connected && slices.Contains(h.Roles, model.ComputeRole) {
			nodes = append(nodes, h.Name)
		}
	}
	c.mu.Unlock()
	if len(servers) == 0 || len(nodes) == 0 {
		return none, api.Failed("this needs a storage server, and a compute node that is none; see dacctl nodes")
	}
	measure := func(host string, servers, nodes []string) error {
		rate, err := c.iperfBetween(ctx, servers[:min(len(servers), iperfPeers)], nodes[:min(len(nodes), iperfPeers)], addresses)
		if err != nil {
			return err
		}
		return c.administer(ctx, func() error {
			if h := c.hosts[host]; h != nil {
				h.Link = rate
				c.putHost(h)
			}
			return nil
		})
	}
	for _, server := range servers {
		if err := measure(server, []string{server}, nodes); err != nil {
			return none, err
		}
	}
	if err := measure(nodes[0], servers, nodes[:1]); err != nil {
		return none, err
	}
	return c.listHosts(ctx, caller, api.Empty{})
}

// iperfBetween returns the sum of what every node gets from every address of every server, all at once.
func (c *Controller) iperfBetween(ctx context.Context, servers, nodes []string, addresses map[string][]string) (model.Size, error) {
	reach := make([][]string, len(nodes))
	for _, server := range servers {
		var serve []string
		for i := range nodes {
			for _, address := range addresses[server] {
				listener := net.JoinHostPort(address, fmt.Sprint(firstIperfPort+i))
				serve, reach[i] = append(serve, listener), append(reach[i], listener)
			}
		}
		if err := c.runErrand(ctx, server, api.HostRequest{Iperf: &api.Iperf{Serve: serve}}); err != nil {
			return 0, err
		}
	}
	var sum atomic.Int64
	var clients errgroup.Group
	for i, node := range nodes {
		clients.Go(func() error {
			answer, err := c.require(ctx, node, api.HostRequest{Iperf: &api.Iperf{Reach: reach[i]}})
			sum.Add(int64(answer.Rate))
			return err
		})
	}
	err := clients.Wait()
	return model.Size(sum.Load()), err
}

// linksOf returns the sum of some servers' measured links, or 0 if one has none, and a compute node's.
func (c *Controller) linksOf(servers []string) (sum, node model.Size) {
	for _, name := range servers {
		if h := c.hosts[name]; h != nil && h.Link > 0 {
			sum += h.Link
		} else {
			return 0, 0
		}
	}
	for _, h := range c.hosts {
		if !h.Is(model.StorageRole) {
			node = max(node, h.Link)
		}
	}
	return sum, node
}
