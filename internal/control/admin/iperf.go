package admin

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

const (
	firstIperfPort = 5201
	// iperfPeers keeps the other end from being what limits a host.
	iperfPeers = 4
)

func (a Admin) measureLinks(ctx context.Context, caller api.Caller, _ api.Empty) (none api.HostsResponse, _ error) {
	var servers, nodes []string
	addresses := map[string][]string{}
	for _, h := range server.Read(a.Controller, (*state.Core).HostStatuses) {
		if h.Connected && slices.Contains(h.Roles, model.StorageRole) {
			servers = append(servers, h.Name)
			addresses[h.Name] = h.Addresses()
		} else if h.Connected && slices.Contains(h.Roles, model.ComputeRole) {
			nodes = append(nodes, h.Name)
		}
	}
	if len(servers) == 0 || len(nodes) == 0 {
		return none, api.Failed("this needs a storage server, and a compute node that is none; see dacctl nodes")
	}
	measure := func(host string, servers, nodes []string) error {
		rate, err := a.iperfBetween(ctx, servers[:min(len(servers), iperfPeers)], nodes[:min(len(nodes), iperfPeers)], addresses)
		if err != nil {
			return err
		}
		return a.change(ctx, caller, state.RecordLink{Host: host, Rate: rate})
	}
	for _, host := range servers {
		if err := measure(host, []string{host}, nodes); err != nil {
			return none, err
		}
	}
	if err := measure(nodes[0], servers, nodes[:1]); err != nil {
		return none, err
	}
	return a.listHosts(ctx, caller, api.Empty{})
}

// iperfBetween returns the sum of what every node gets from every address of every server, all at once.
func (a Admin) iperfBetween(ctx context.Context, servers, nodes []string, addresses map[string][]string) (model.Size, error) {
	reach := make([][]string, len(nodes))
	for _, host := range servers {
		var serve []string
		for i := range nodes {
			for _, address := range addresses[host] {
				listener := net.JoinHostPort(address, fmt.Sprint(firstIperfPort+i))
				serve = append(serve, listener)
				reach[i] = append(reach[i], listener)
			}
		}
		if _, err := server.Ask(ctx, a.Controller, host, protocol.ServeIperf, serve); err != nil {
			return 0, err
		}
	}
	var sum atomic.Int64
	var clients errgroup.Group
	for i, node := range nodes {
		clients.Go(func() error {
			rate, err := server.Ask(ctx, a.Controller, node, protocol.RunIperf, reach[i])
			sum.Add(int64(rate))
			return err
		})
	}
	err := clients.Wait()
	return model.Size(sum.Load()), err
}
