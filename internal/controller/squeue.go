package controller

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
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wait"
)

// awaitsSlurm is true of a buffer that only Slurm's teardown would end.
func awaitsSlurm(b *buffer.Buffer) bool {
	return !b.Persistent && b.Live() && !b.Want.Teardown && !strings.HasPrefix(b.Name, api.RunPrefix)
}

// followSlurm ends the jobs that one host's squeue once listed and has now left out twice.
// One that it never listed is left to fsck, since that squeue may be another cluster's.
func (c *Controller) followSlurm() {
	var failed bool
	for wait.Sleep(c.life, c.QueuePeriod); c.life.Err() == nil; wait.Sleep(c.life, c.QueuePeriod) {
		host, listed, unlisted, err := c.sortByQueue(c.life)
		if err != nil && !failed && c.life.Err() == nil {
			slog.Warn("cannot ask Slurm for its jobs, so a buffer that it forgets will stay", "error", err)
		}
		failed = err != nil
		c.mu.Lock()
		for _, e := range listed {
			if e.listed, e.unlisted = time.Now(), 0; e.work.ListedBy == "" || host < e.work.ListedBy {
				c.edit(e, func(b *buffer.Buffer) { b.ListedBy = host })
			}
		}
		for _, e := range unlisted {
			if e.work.ListedBy == host {
				if e.unlisted++; e.unlisted >= 2 {
					c.endForgotten(nil, e)
				}
			}
		}
		c.mu.Unlock()
	}
}

// sortByQueue divides the jobs that await Slurm by whether it knows them.
func (c *Controller) sortByQueue(ctx context.Context) (host string, listed, unlisted []*entry, _ error) {
	c.mu.Lock()
	jobs := c.inOrder(awaitsSlurm) // before asking, so that none is newer than the answer
	tokens := names(jobs)
	var hosts []string
	for name := range c.links {
		if h := c.hosts[name]; h.Is(buffer.AdminRole) || h.Is(buffer.ControllerRole) {
			hosts = append(hosts, name)
		}
	}
	c.mu.Unlock()
	if len(jobs) == 0 {
		return "", nil, nil, nil
	}
	host, known, err := c.askSlurm(ctx, hosts)
	if err != nil {
		return "", nil, nil, err
	}
	for i, e := range jobs {
		if known[tokens[i]] {
			listed = append(listed, e)
		} else {
			unlisted = append(unlisted, e)
		}
	}
	return host, listed, unlisted, nil
}

// askSlurm takes the first answer in order of name, so that it is usually the same host's.
func (c *Controller) askSlurm(ctx context.Context, hosts []string) (string, map[string]bool, error) {
	failure := errors.New("no admin host is connected")
	for _, host := range slices.Sorted(slices.Values(hosts)) {
		answer, err := c.ask(ctx, host, api.Errand{Queue: true})
		if answer.Queue == nil {
			if failure = fmt.Errorf("on %s: %s", host, answer.Error); err != nil {
				failure = err
			}
			continue
		}
		known := map[string]bool{}
		for _, id := range answer.Queue.Jobs {
			known[id] = true
		}
		return host, known, nil
	}
	return "", nil, failure
}

// endForgotten does what Slurm's teardown would have: the buffer is saved, and then released or held.
func (c *Controller) endForgotten(caller *api.Caller, e *entry) {
	if awaitsSlurm(e.work) {
		c.auditBuffer(caller, "teardown", e.work, "Slurm does not know its job")
		c.edit(e, func(b *buffer.Buffer) {
			if b.Want.Teardown = true; b.Ended.IsZero() && b.Ran() {
				b.Ended = cmp.Or(e.listed, b.Steps[buffer.Attach].Ended) // what central storage got since may be a rerun's
			}
		})
	}
}
