package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

const (
	examinationLimit = 30 * time.Second
	// clockTolerance is small, because a retry compares the controller's times with files'.
	clockTolerance = 2 * time.Second
)

func (c *Controller) doctor(ctx context.Context, _ api.Caller, _ api.Empty) (api.Diagnosis, error) {
	d := api.Diagnosis{Findings: []api.Finding{}, Operators: c.Operators, LingerLimit: c.Site.LingerLimit}
	var needs api.Examination
	for _, p := range c.Pools {
		d.Pools = append(d.Pools, p.Name)
		if !p.onDrives() {
			needs.Directories = append(needs.Directories, p.Path)
		} else if !slices.Contains(needs.Backends, p.Backend) {
			needs.Backends = append(needs.Backends, p.Backend)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, examinationLimit)
	defer cancel()
	var examinations sync.WaitGroup
	c.mu.Lock()
	for name := range c.hosts {
		examinations.Go(func() {
			findings, answered := c.examine(ctx, name, needs)
			c.mu.Lock()
			defer c.mu.Unlock()
			d.Findings = append(d.Findings, findings...)
			if answered {
				d.Examined = append(d.Examined, name)
			}
		})
	}
	admins, cluster := c.adminHosts(), c.chains.cluster
	c.mu.Unlock()
	examinations.Wait()
	// This comes last, since a host does one errand at a time, and squeue is slow to give up.
	queueCtx, cancelQueue := context.WithTimeout(ctx, queueLimit)
	defer cancelQueue()
	source, _, err := c.askSlurm(queueCtx, admins, cluster)
	d.Cluster = source.cluster
	if err != nil {
		d.QueueProblem = err.Error()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.OnlyHost == "" {
		d.ComputeNodes = []string{}
		for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
			if c.hosts[name].Is(model.ComputeRole) {
				d.ComputeNodes = append(d.ComputeNodes, name)
			}
		}
	}
	d.Findings = append(d.Findings, c.examineRecords()...)
	slices.Sort(d.Examined)
	slices.SortStableFunc(d.Findings, func(a, b api.Finding) int { return cmp.Compare(a.Host, b.Host) })
	return d, nil
}

func (c *Controller) examine(ctx context.Context, host string, needs api.Examination) (findings []api.Finding, answered bool) {
	asked := time.Now()
	answer, err := c.ask(ctx, host, api.HostRequest{Examine: &needs})
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.connected(host) {
			return []api.Finding{{
				Host: host, Check: "link", Problem: "its dacd is connected, but did not finish in time",
				Fix: "read its log; it may be erasing a drive, or waiting for a file system",
			}}, false
		}
		return []api.Finding{{
			Host: host, Check: "link", Problem: "its dacd does not answer",
			Fix: "start it and read its log, or run: dacctl nodes remove " + host,
		}}, false
	}
	findings = answer.Findings
	if f, wrong := checkClock(asked, answer.Clock, time.Now()); wrong {
		findings = append(findings, f)
	}
	for i := range findings {
		findings[i].Host = host
	}
	return findings, true
}

// checkClock judges a reading that was taken at some moment between two of ours.
func checkClock(before, reading, after time.Time) (api.Finding, bool) {
	off, direction := reading.Sub(after), "ahead of"
	if behind := before.Sub(reading); behind > 0 {
		off, direction = behind, "behind"
	}
	return api.Finding{
		Check: "clock", Problem: fmt.Sprintf("its clock is at least %s %s the controller's", off.Truncate(time.Second), direction),
		Fix: "run an NTP client, such as chrony, on both",
	}, off > clockTolerance
}

func (c *Controller) examineRecords() []api.Finding {
	var findings []api.Finding
	for _, id := range slices.Sorted(maps.Keys(c.drives)) {
		d := c.drives[id]
		f := api.Finding{Host: d.Host, Check: "drives"}
		switch _, known := c.pool(d.Pool); {
		case d.Fault != "":
			f.Problem = fmt.Sprintf("%s is quarantined: %s", d.Path, d.Fault)
			f.Fix = fmt.Sprintf("run: dacctl drives remove %s; it may hold users' data, so destroy it, or adopt it again", id)
		case d.Missing:
			f.Problem = fmt.Sprintf("no device has the label of drive %s, last seen as %s", id, d.Path)
			f.Fix = fmt.Sprintf("attach it, or run: dacctl drives remove %s", id)
		case !known:
			f.Problem = fmt.Sprintf("%s is in pool %s, which is not in the configuration", d.Path, d.Pool)
			f.Fix = fmt.Sprintf("add the pool, or run: dacctl drives remove %s", id)
		case d.Warning != "":
			f.Problem = fmt.Sprintf("%s takes no new buffers, since %s", d.Path, d.Warning)
			f.Fix = fmt.Sprintf("replace it, after: dacctl drives remove %s", id)
		case d.Wear >= 100 && !d.Drained:
			f.Problem = fmt.Sprintf("%s has used %d%% of its rated life", d.Path, d.Wear)
			f.Fix = fmt.Sprintf("replace it, after: dacctl drives drain %s", id)
		default:
			continue
		}
		findings = append(findings, f)
	}
	for _, stray := range c.strayFlaws() {
		stray.Fix = "run: dacctl fsck --repair"
		findings = append(findings, stray.Finding)
	}
	for _, p := range c.view.Pools {
		if p.Total == 0 {
			findings = append(findings, api.Finding{
				Check: "drives", Problem: "pool " + p.Name + " has no space",
				Fix: "run: dacctl drives adopt HOST PATH --pool " + p.Name + ", or undrain its drives",
			})
		}
	}
	return findings
}
