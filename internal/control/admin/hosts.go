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
	if err := a.dismissSpares(ctx, caller, r.Change, state.DismissSpares{Host: r.Name}); err != nil {
		return api.Empty{}, err
	}
	return api.Empty{}, a.change(ctx, caller, state.ChangeHost(r))
}

// dismissSpares comes before a removal. It returns once the spares are off the hardware, or cannot be got off it.
func (a Admin) dismissSpares(ctx context.Context, caller api.Caller, change api.Change, from state.DismissSpares) error {
	for change == api.Remove {
		if reply, err := a.Controller.Call(ctx, caller, from); err != nil || reply.Status.Name == "" {
			return err
		}
	}
	return nil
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
