package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/scheduler/slurm/chain"
)

const (
	// Slurm shows a job's end a little after we have seen it, so each look is followed by others, at growing intervals.
	firstChainPause = 250 * time.Millisecond
	// chainPollPause is the longest pause while a job may be freed by one that has no buffer.
	chainPollPause = 5 * time.Second
)

func (c *Controller) watchChains(_ context.Context, _ api.Caller, r api.WatchChainsRequest) (api.Empty, error) {
	c.Handle(state.NameCluster{Cluster: r.Cluster})
	c.resultsChanged.Set()
	return api.Empty{}, nil
}

// followChains starts the jobs that the submit filter has deferred, or fails their dependencies.
func (c *Controller) followChains() {
	var failed bool
	for pause := firstChainPause; c.life.Err() == nil; pause = min(2*pause, c.QueuePeriod) {
		select {
		case <-c.resultsChanged:
			pause = firstChainPause
		case <-time.After(pause):
		case <-c.life.Done():
		}
		c.Handle(state.NameCluster{})
		started := time.Now()
		d, err := c.decideChains(c.life)
		listing := time.Since(started)
		if len(d.Orders) > 0 {
			// An order that Slurm keeps refusing must not keep us listing the queue.
			err = c.orderChains(c.life, d.Orders)
			if err == nil {
				pause = firstChainPause
			}
		}
		if err != nil && !failed && c.life.Err() == nil {
			slog.Warn("cannot start the jobs that wait for saved results", "error", err)
		}
		// Listing a long queue is work for slurmctld, so most of the time is left to others.
		rest := 3 * listing
		failed = err != nil
		if d.Poll {
			pause = min(pause, chainPollPause/2)
		} else if d.Waiting == 0 || failed {
			rest = 10 * listing
		}
		if failed && len(d.Orders) > 0 {
			rest = max(rest, time.Second)
		}
		wait.Sleep(c.life, min(rest, c.QueuePeriod))
	}
}

func (c *Controller) decideChains(ctx context.Context) (chain.Decision, error) {
	jobs, err := c.askAboutChains(ctx, protocol.ChainRequest{})
	if len(jobs) == 0 {
		return chain.Decision{}, err
	}
	var runs []chain.Run
	for _, b := range Read(c, (*state.Core).LatestRuns) {
		if id, isSlurms := state.JobID(b); isSlurms {
			runs = append(runs, chain.Run{ID: id, Slurm: b.Slurm, Results: b.Results()})
		}
	}
	return chain.Decide(jobs, runs), nil
}

func (c *Controller) orderChains(ctx context.Context, orders []chain.Order) error {
	for _, o := range orders {
		if o.Lost != 0 {
			slog.Info("failing the dependency of jobs that need results which were not saved", "jobs", o.Jobs, "results", o.Lost)
		}
	}
	_, err := c.askAboutChains(ctx, protocol.ChainRequest{Orders: orders})
	return err
}

// askAboutChains has the first host that can reach our Slurm cluster do the request.
func (c *Controller) askAboutChains(ctx context.Context, request protocol.ChainRequest) ([]chain.Job, error) {
	hosts := Read(c, (*state.Core).AdminHosts)
	request.Cluster = Read(c, (*state.Core).SlurmCluster)
	if request.Cluster == "" {
		return nil, nil
	}
	failure := errors.New("no admin host is connected")
	for _, host := range hosts {
		answer, err := c.Require(ctx, host, protocol.HostRequest{Chains: &request})
		if answer.Chains != nil {
			return answer.Chains.Jobs, err
		}
		failure = err
	}
	return nil, failure
}
