package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// awaitsSlurm is true of a buffer that only Slurm's teardown would end.
func awaitsSlurm(b *model.Buffer) bool {
	return !b.Persistent && b.Live() && !b.Want.Teardown && !strings.HasPrefix(b.Name, api.RunPrefix)
}

// followSlurm ends the jobs that squeue has left out twice. That squeue may be another
// cluster's, so it must be of the cluster that set the job up, or have listed the job before.
func (c *Controller) followSlurm() {
	var failed bool
	for wait.Sleep(c.life, c.QueuePeriod); c.life.Err() == nil; wait.Sleep(c.life, c.QueuePeriod) {
		source, listed, unlisted, err := c.sortByQueue(c.life)
		host := source.host
		if err != nil && !failed && c.life.Err() == nil {
			slog.Warn("cannot ask Slurm for its jobs, so a buffer that it forgets will stay", "error", err)
		}
		failed = err != nil
		c.mu.Lock()
		for _, e := range listed {
			e.listed, e.unlisted = time.Now(), 0
			if e.work.ListedBy == "" || host < e.work.ListedBy {
				c.edit(e, func(b *model.Buffer) { b.ListedBy = host })
			}
		}
		for _, e := range unlisted {
			if source.knows(e.work) {
				e.unlisted++
				if e.unlisted >= 2 {
					c.endForgotten(nil, e)
				}
			}
		}
		c.mu.Unlock()
	}
}

// A queueSource is the host whose squeue answered, and its cluster's name if that is known.
type queueSource struct{ host, cluster string }

// knows reports whether the source would list b's job if Slurm still had it.
func (s queueSource) knows(b *model.Buffer) bool {
	if s.cluster != "" && b.Slurm.Cluster != "" {
		return s.cluster == b.Slurm.Cluster
	}
	return b.ListedBy == s.host
}

// adminHosts returns the connected hosts that may have Slurm's commands, in order of name.
func (c *Controller) adminHosts() (hosts []string) {
	for name := range c.links {
		if h := c.hosts[name]; h.Is(model.AdminRole) || h.Is(model.ControllerRole) {
			hosts = append(hosts, name)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// sortByQueue divides the jobs that await Slurm by whether it knows them.
func (c *Controller) sortByQueue(ctx context.Context) (source queueSource, listed, unlisted []*entry, _ error) {
	c.mu.Lock()
	jobs := c.inOrder(awaitsSlurm) // before asking, so that none is newer than the answer
	tokens, hosts, cluster := names(jobs), c.adminHosts(), c.chains.cluster
	c.mu.Unlock()
	if len(jobs) == 0 {
		return source, nil, nil, nil
	}
	source, known, err := c.askSlurm(ctx, hosts, cluster)
	if err != nil {
		return source, nil, nil, err
	}
	for i, e := range jobs {
		if known[tokens[i]] {
			listed = append(listed, e)
		} else {
			unlisted = append(unlisted, e)
		}
	}
	return source, listed, unlisted, nil
}

// askSlurm takes the first answer in order of name, so that it is usually the same host's.
func (c *Controller) askSlurm(ctx context.Context, hosts []string, cluster string) (queueSource, map[string]bool, error) {
	failure := errors.New("no admin host is connected")
	for _, host := range hosts {
		answer, err := c.ask(ctx, host, api.HostRequest{Queue: true})
		if answer.Queue == nil {
			failure = fmt.Errorf("on %s: %s", host, answer.Error)
			if err != nil {
				failure = err
			}
			continue
		}
		if theirs := answer.Queue.Cluster; theirs != "" && cluster != "" && theirs != cluster {
			failure = fmt.Errorf("on %s, squeue shows the cluster %s, and not %s; set SLURM_CONF for dacd", host, theirs, cluster)
			continue
		}
		known := map[string]bool{}
		for _, id := range answer.Queue.Jobs {
			known[id] = true
		}
		return queueSource{host, answer.Queue.Cluster}, known, nil
	}
	return queueSource{}, nil, failure
}

// endForgotten does what Slurm's teardown would have: the buffer is saved, and then released or held.
func (c *Controller) endForgotten(caller *api.Caller, e *entry) {
	if awaitsSlurm(e.work) {
		c.auditBuffer(caller, "teardown", e.work, "Slurm does not know its job")
		c.edit(e, func(b *model.Buffer) {
			b.Want.Teardown = true
			if b.Ended.IsZero() && b.Ran() {
				b.Ended = cmp.Or(e.listed, b.Steps[model.Attach].Ended) // what central storage got since may be a rerun's
			}
		})
	}
}
