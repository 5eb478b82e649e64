package slurm

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/scheduler"
	"dataaccelerator/internal/scheduler/slurm/chain"
)

const (
	// Slurm shows a job's end a little after we have seen it, so each look is followed by others, at growing intervals.
	firstChainPause = 250 * time.Millisecond
	// chainPollPause is the longest pause while a job may be freed by one that has no buffer.
	chainPollPause = 5 * time.Second
)

// ListQueue takes the first answer in order of name, so that it is usually the same host's.
func (Scheduler) ListQueue(ctx context.Context, c scheduler.Controller) (scheduler.Queue, error) {
	ours := c.Cluster()
	failure := errNoAdminHost
	for _, host := range c.AdminHosts() {
		answer, err := askHost(ctx, c, host, hostRequest{AllIDs: true})
		if err != nil {
			failure = err
			continue
		}
		if theirs := answer.Cluster; theirs != "" && ours != "" && theirs != ours {
			failure = fmt.Errorf("on %s, squeue shows the cluster %s, and not %s; set SLURM_CONF for dacd", host, theirs, ours)
			continue
		}
		return scheduler.Queue{Source: scheduler.Source{Host: host, Cluster: answer.Cluster}, Tokens: answer.IDs}, nil
	}
	return scheduler.Queue{}, failure
}

// QueueAdvice is what fsck prints when squeue fails.
func (Scheduler) QueueAdvice() string {
	return "start slurmctld, and put squeue on an admin host's PATH"
}

// Ended is needed because Slurm may start a job before it has called post_run for the one before.
func (Scheduler) Ended(ctx context.Context, c scheduler.Controller, tokens []string) (ended []string, _ error) {
	var ids []uint32
	for _, token := range tokens {
		if id, ok := parseJobID(token); ok {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	jobs, err := askCluster(ctx, c, hostRequest{Jobs: ids})
	for _, j := range jobs {
		if !j.Running() && slices.Contains(ids, j.ID) { // an array's id lists its pending tasks too
			ended = append(ended, fmt.Sprint(j.ID))
		}
	}
	return ended, err
}

// FollowChains starts the jobs that the submit filter has deferred, or fails their dependencies.
func (Scheduler) FollowChains(ctx context.Context, c scheduler.Controller, changed <-chan struct{}, period time.Duration) {
	var failed bool
	for pause := firstChainPause; ctx.Err() == nil; pause = min(2*pause, period) {
		select {
		case <-changed:
			pause = firstChainPause
		case <-time.After(pause):
		case <-ctx.Done():
		}
		started := time.Now()
		d, err := decideChains(ctx, c)
		listing := time.Since(started)
		if len(d.Orders) > 0 {
			// An order that Slurm keeps refusing must not keep us listing the queue.
			err = orderChains(ctx, c, d.Orders)
			if err == nil {
				pause = firstChainPause
			}
		}
		if err != nil && !failed && ctx.Err() == nil {
			slog.Warn("cannot start the jobs that wait for saved results", "error", err)
		}
		failed = err != nil
		// Listing a long queue is work for slurmctld, so most of the time is left to others.
		rest := 3 * listing
		if d.Poll {
			pause = min(pause, chainPollPause/2)
		} else if d.Waiting == 0 || failed {
			rest = 10 * listing
		}
		if failed && len(d.Orders) > 0 {
			rest = max(rest, time.Second)
		}
		wait.Sleep(ctx, min(rest, period))
	}
}

func decideChains(ctx context.Context, c scheduler.Controller) (chain.Decision, error) {
	jobs, err := askCluster(ctx, c, hostRequest{})
	if len(jobs) == 0 {
		return chain.Decision{}, err
	}
	var runs []chain.Run
	for _, b := range c.LatestRuns() {
		if id, ok := parseJobID(b.Name); ok {
			runs = append(runs, chain.Run{ID: id, Origin: b.Origin, Results: b.Results()})
		}
	}
	return chain.Decide(jobs, runs), nil
}

func orderChains(ctx context.Context, c scheduler.Controller, orders []chain.Order) error {
	for _, o := range orders {
		if o.Lost != 0 {
			slog.Info("failing the dependency of jobs that need results which were not saved", "jobs", o.Jobs, "results", o.Lost)
		}
	}
	_, err := askCluster(ctx, c, hostRequest{Orders: orders})
	return err
}

// askCluster has the first host that can reach our cluster do the request. Until Slurm has named
// its cluster nothing is asked, since a daemon that Slurm does not use knows nothing of its jobs.
func askCluster(ctx context.Context, c scheduler.Controller, request hostRequest) ([]chain.Job, error) {
	request.Cluster = c.Cluster()
	if request.Cluster == "" {
		return nil, nil
	}
	failure := errNoAdminHost
	for _, host := range c.AdminHosts() {
		answer, err := askHost(ctx, c, host, request)
		if answer != nil {
			return answer.Jobs, err
		}
		failure = err
	}
	return nil, failure
}

func parseJobID(token string) (uint32, bool) {
	id, err := strconv.ParseUint(token, 10, 32)
	return uint32(id), err == nil
}
