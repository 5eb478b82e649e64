package server

import (
	"context"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
)

// plan asks each server, since only it knows its own directories and its own release.
func (c *Controller) plan(ctx context.Context, caller api.Caller, r api.Named) (api.PlanResponse, error) {
	c.mu.Lock()
	e, err := c.findOwn(caller, r.Name)
	if err == nil && e.saved.Volume == nil {
		err = api.Failed("%s is %s, and has no space of its own to lay out", r.Name, e.saved.Phase)
	}
	if err != nil {
		c.mu.Unlock()
		return api.PlanResponse{}, err
	}
	v := c.serverVolumes(e.saved)[""]
	response := api.PlanResponse{UniqueName: e.saved.UniqueName(), Backend: v.Backend, Slices: v.Slices}
	c.mu.Unlock()

	var questions errgroup.Group
	response.Hosts = make([]api.HostPlan, len(v.Hosts()))
	for i, host := range v.Hosts() {
		questions.Go(func() error {
			answer, err := c.ask(ctx, host, api.HostRequest{Plan: &v})
			if err != nil {
				answer.Error = "its dacd does not answer"
			}
			response.Hosts[i] = api.HostPlan{Host: host, Script: answer.Plan, Error: answer.Error}
			return ctx.Err()
		})
	}
	return response, questions.Wait()
}
