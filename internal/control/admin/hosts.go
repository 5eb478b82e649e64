package admin

import (
	"context"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

func (a Admin) listHosts(context.Context, api.Caller, api.Empty) (api.HostsResponse, error) {
	return api.HostsResponse{Hosts: server.Read(a.Controller, (*state.Core).HostStatuses)}, nil
}

func (a Admin) changeHost(ctx context.Context, caller api.Caller, r api.ChangeRequest) (api.Empty, error) {
	return api.Empty{}, a.change(ctx, caller, state.ChangeHost(r))
}

const rescanLimit = 10 * time.Second

// rescan has some hosts take their inventory. One that is slow or away keeps its last answer.
func (a Admin) rescan(ctx context.Context, caller api.Caller, chosen func(*model.Host) bool) {
	ctx, cancel := context.WithTimeout(ctx, rescanLimit)
	defer cancel()
	var scans sync.WaitGroup
	for _, h := range server.Read(a.Controller, (*state.Core).Hosts) {
		if chosen(&h) {
			scans.Go(func() { _, _ = server.Ask(ctx, a.Controller, h.Name, protocol.Rescan, protocol.None{}) })
		}
	}
	scans.Wait()
	_ = a.change(ctx, caller, state.Sync{}) // so that dacctl pools agrees with the answer
}
