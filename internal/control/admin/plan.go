package admin

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// plan asks each server, since only it knows its own directories and programs.
func (a Admin) plan(ctx context.Context, caller api.Caller, r api.Named) (response api.PlanResponse, err error) {
	var b *model.Buffer
	var v *protocol.Volume
	a.Controller.Inspect(func(core *state.Core) { b, v, err = core.ServedVolume(caller, r.Name) })
	if err != nil {
		return response, err
	}
	if v == nil {
		return response, api.Failed("%s is %s, and has no space of its own to lay out", r.Name, b.Phase)
	}
	response = api.PlanResponse{UniqueName: b.UniqueName(), Backend: v.Backend}
	for _, s := range v.Slices {
		response.Slices = append(response.Slices, api.PlannedSlice(s))
	}
	var questions errgroup.Group
	response.Hosts = make([]api.HostPlan, len(v.Hosts()))
	for i, host := range v.Hosts() {
		questions.Go(func() error {
			script, err := server.Ask(ctx, a.Controller, host, protocol.PlanVolume, *v)
			plan := api.HostPlan{Host: host, Script: script}
			if failure, answered := errors.AsType[*server.HostError](err); answered {
				plan.Error = failure.Problem
			} else if err != nil {
				plan.Error = "its dacd does not answer"
			}
			response.Hosts[i] = plan
			return ctx.Err()
		})
	}
	return response, questions.Wait()
}
