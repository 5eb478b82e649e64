package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler/slurm/chain"
)

const (
	// Slurm shows a job's end a little after we have seen it, so each look is followed by others, at growing intervals.
	firstChainPause = 250 * time.Millisecond
	// chainPollPause is the longest pause while a job may be freed by one that has no buffer.
	chainPollPause = 5 * time.Second
)

// chainState is what the controller keeps in order to start deferred jobs.
type chainState struct {
	// cluster is the name of the Slurm cluster that calls us. Until one has, no
	// job is touched: a daemon that Slurm does not use knows nothing of its jobs.
	cluster string
	changed wake.Signal
	ended   endedListing
}

// noteForChains sees each record as it is stored, or loaded.
func (c *Controller) noteForChains(was, b *model.Buffer) {
	if was == nil && b.Slurm.Cluster != "" {
		c.chains.cluster = b.Slurm.Cluster
	}
	if results := b.Results(); was != nil && was.Phase != b.Phase && (results == model.ResultsSaved || results == model.ResultsLost) {
		c.chains.changed.Set()
	}
}

func (c *Controller) watchChains(_ context.Context, _ api.Caller, r api.WatchChainsRequest) (api.Empty, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Cluster != "" {
		c.chains.cluster = r.Cluster
	}
	c.chains.changed.Set()
	return api.Empty{}, nil
}

// followChains starts the jobs that the submit filter has deferred, or fails their dependencies.
func (c *Controller) followChains() {
	var failed bool
	for pause := firstChainPause; c.life.Err() == nil; pause = min(2*pause, c.QueuePeriod) {
		select {
		case <-c.chains.changed:
			pause = firstChainPause
		case <-time.After(pause):
		case <-c.life.Done():
		}
		c.recordCluster()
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

// recordCluster gives the cluster's name to Slurm's jobs whose setup did not learn it, so that it outlasts a restart.
// A job that squeue has never listed may be somebody's trial by hand, and is not to be taken for forgotten.
func (c *Controller) recordCluster() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.inOrder(func(b *model.Buffer) bool {
		_, isSlurms := jobID(b)
		return c.chains.cluster != "" && b.Slurm.Cluster == "" && isSlurms && !b.Persistent && (b.ListedBy != "" || b.Want.Teardown)
	}) {
		c.edit(e, func(b *model.Buffer) { b.Slurm.Cluster = c.chains.cluster })
	}
}

func (c *Controller) decideChains(ctx context.Context) (chain.Decision, error) {
	jobs, err := c.askAboutChains(ctx, api.ChainRequest{})
	if len(jobs) == 0 {
		return chain.Decision{}, err
	}
	var runs []chain.Run
	c.mu.Lock()
	for _, b := range c.latestRuns() {
		if id, isSlurms := jobID(b); isSlurms {
			runs = append(runs, chain.Run{ID: id, Slurm: b.Slurm, Results: b.Results()})
		}
	}
	c.mu.Unlock()
	return chain.Decide(jobs, runs), nil
}

func (c *Controller) orderChains(ctx context.Context, orders []chain.Order) error {
	for _, o := range orders {
		if o.Lost != 0 {
			slog.Info("failing the dependency of jobs that need results which were not saved", "jobs", o.Jobs, "results", o.Lost)
		}
	}
	_, err := c.askAboutChains(ctx, api.ChainRequest{Orders: orders})
	return err
}

// askAboutChains has the first host that can reach our Slurm cluster do the errand.
func (c *Controller) askAboutChains(ctx context.Context, errand api.ChainRequest) ([]chain.Job, error) {
	c.mu.Lock()
	hosts := c.adminHosts()
	errand.Cluster = c.chains.cluster
	c.mu.Unlock()
	if errand.Cluster == "" {
		return nil, nil
	}
	failure := errors.New("no admin host is connected")
	for _, host := range hosts {
		answer, err := c.require(ctx, host, api.HostRequest{Chains: &errand})
		if answer.Chains != nil {
			return answer.Chains.Jobs, err
		}
		failure = err
		if err == nil {
			failure = fmt.Errorf("the dacd of %s is too old; upgrade it", host)
		}
	}
	return nil, failure
}

// latestRuns returns the stored record of each job's latest run, oldest first.
func (c *Controller) latestRuns() (runs []*model.Buffer) {
	for name := range c.named {
		if e := c.latest(name, false); e != nil && e.saved != nil {
			runs = append(runs, e.saved)
		}
	}
	slices.SortFunc(runs, func(a, b *model.Buffer) int { return int(a.Serial - b.Serial) })
	return runs
}

// jobID is false of a buffer that is no Slurm job's.
func jobID(b *model.Buffer) (uint32, bool) {
	id, err := strconv.ParseUint(b.Name, 10, 32)
	return uint32(id), err == nil
}

// unsavedJobs lists the ids of the jobs and arrays whose results are not saved, for the filter to ask about.
func (c *Controller) unsavedJobs() (ids []uint32) {
	add := func(b *model.Buffer) {
		if id, isSlurms := jobID(b); isSlurms {
			ids = append(ids, id)
			if b.Slurm.Group != 0 {
				ids = append(ids, b.Slurm.Group)
			}
		}
	}
	for _, e := range c.active {
		if results := e.work.Results(); results != model.ResultsSaved && results != model.ResultsNone {
			add(e.work)
		}
	}
	for _, e := range c.history {
		if b := e.work; (b.Reason != "" || len(b.Dropped) > 0) && b.Results() == model.ResultsLost && c.latest(b.Name, false) == e {
			add(b)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (c *Controller) getResults(_ context.Context, caller api.Caller, r api.ResultsRequest) (api.ResultsResponse, error) {
	if len(r.Jobs) > api.MaxResultsJobs {
		return api.ResultsResponse{}, api.Invalid("%d jobs are above the limit of %d; name their array, or ask in parts", len(r.Jobs), api.MaxResultsJobs)
	}
	asked, runs := map[string]bool{}, map[string][]api.RunResults{}
	for _, name := range r.Jobs {
		asked[name] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	add := func(name string, b *model.Buffer) {
		run := api.RunResults{Token: b.Name, Slurm: b.Slurm, Results: b.Results()}
		if c.manages(caller, b) {
			run.Reason = b.Reason
			if len(b.Dropped) > 0 {
				run.Reason = "dropped " + b.Dropped[0]
			}
		} else if _, isSlurms := jobID(b); !isSlurms {
			return // only Slurm's jobs are known to everybody
		}
		runs[name] = append(runs[name], run)
	}
	for _, b := range c.latestRuns() {
		if group := fmt.Sprint(b.Slurm.Group); b.Slurm.Group != 0 && asked[group] && group != b.Name {
			add(group, b)
		}
		if asked[b.Name] {
			add(b.Name, b)
		}
	}
	for name := range asked {
		if !strings.Contains(name, "@") {
			continue
		}
		if e, err := c.findOwn(caller, name); err == nil && !e.saved.Persistent {
			add(name, e.saved)
		}
	}
	return api.ResultsResponse{Runs: runs}, nil
}
