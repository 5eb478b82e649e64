package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/scheduler/slurm/chain"
	"dataaccelerator/internal/scheduler/slurm/queue"
)

// ordersLimit is how long one errand goes on changing jobs. The controller orders the rest again.
const ordersLimit = 20 * time.Second

// askSlurm lists every job that Slurm has not forgotten, ended ones included.
func askSlurm(ctx context.Context) (*protocol.Queue, error) {
	ids, err := queue.IDs(ctx)
	if err != nil {
		return nil, err
	}
	cluster, _ := queue.Cluster(ctx) // without it, only jobs that this host has listed count as forgotten
	return &protocol.Queue{Jobs: ids, Cluster: cluster}, nil
}

func runChainErrand(ctx context.Context, e protocol.ChainRequest) (*protocol.ChainAnswer, error) {
	cluster, err := queue.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	if cluster != e.Cluster {
		return nil, fmt.Errorf("its scontrol talks to the cluster %s, and not to %s; set SLURM_CONF for dacd", cluster, e.Cluster)
	}
	if len(e.Orders) > 0 {
		var errs []error
		deadline := time.Now().Add(ordersLimit)
		for _, order := range e.Orders {
			if err := queue.Update(ctx, order); err != nil && len(errs) == 0 {
				errs = append(errs, err)
			}
			if time.Now().After(deadline) {
				break
			}
		}
		return &protocol.ChainAnswer{}, errors.Join(errs...)
	}
	jobs, err := queue.List(ctx, e.Jobs...)
	if err != nil {
		return nil, err
	}
	if len(e.Jobs) == 0 {
		jobs = inChains(jobs)
	}
	return &protocol.ChainAnswer{Jobs: jobs}, nil
}

// inChains keeps the deferred jobs, and those that they wait for.
func inChains(jobs []chain.Job) []chain.Job {
	wanted := map[uint32]bool{}
	for _, j := range jobs {
		if mark, found := chain.FindMark(j.Comment, j.AdminComment); found {
			wanted[j.ID] = true
			for _, id := range mark.Predecessors() {
				wanted[id] = true
			}
		}
	}
	delete(wanted, 0) // the group of a job that has none
	return slices.DeleteFunc(jobs, func(j chain.Job) bool { return !wanted[j.ID] && !wanted[j.Group] })
}
