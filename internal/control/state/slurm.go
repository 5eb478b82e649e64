package state

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler"
)

// tokenPattern keeps tokens safe as file names.
var tokenPattern = regexp.MustCompile(`^(?:[0-9]{1,20}|` + api.RunPrefix + `[0-9A-Za-z]{1,40})$`)

// CheckToken refuses a token that no job can have, or whose job the caller's host may not drive.
func (s *Settings) CheckToken(caller api.Caller, token string) error {
	if !tokenPattern.MatchString(token) {
		return api.Invalid("%q is no job's token; give Slurm's job id", token)
	}
	return s.requireDriver(caller, token)
}

// requireDriver refuses a caller whose host may not drive the token's life cycle.
func (s *Settings) requireDriver(caller api.Caller, token string) error {
	if !strings.HasPrefix(token, api.RunPrefix) && !onAdminHost(caller) {
		return api.Denied("Slurm's calls must come from a host with the admin role, which %s lacks", caller.Host)
	}
	return RequireUserHost(caller)
}

// needsKeeper is true of a job that no scheduler will tear down.
func (s *Settings) needsKeeper(b *model.Buffer) bool {
	return !b.Persistent && strings.HasPrefix(b.Name, api.RunPrefix)
}

// inView is true of a job that Slurm accounts for.
func (s *Settings) inView(b *model.Buffer) bool { return !strings.HasPrefix(b.Name, api.RunPrefix) }

// slurmState is what the core knows of Slurm.
type slurmState = schedulerState

type schedulerState struct {
	// cluster is the name of the Slurm cluster that calls us. Until one has, no
	// job is touched: a daemon that Slurm does not use knows nothing of its jobs.
	cluster string
}

// SlurmCluster is empty until Slurm has called.
func (c *Core) SlurmCluster() string { return c.slurm.cluster }

// noteForChains sees each record as it is stored, or loaded.
func (c *Core) noteForChains(was, b *model.Buffer) {
	if was == nil && b.Slurm.Cluster != "" {
		c.slurm.cluster = b.Slurm.Cluster
	}
	if results := b.Results(); was != nil && was.Phase != b.Phase && (results == model.ResultsSaved || results == model.ResultsLost) {
		c.effects.ResultsChanged = true
	}
}

// NameCluster learns the cluster's name, if it has one, and gives that to Slurm's jobs whose setup did not learn it, so that it outlasts a restart.
type NameCluster struct{ Scheduler, Cluster string }

func (e NameCluster) apply(c *Core) {
	c.slurm.cluster = cmp.Or(e.Cluster, c.slurm.cluster)
	// A job that squeue has never listed may be somebody's trial by hand, and is not to be taken for forgotten.
	unnamed := func(b *model.Buffer) bool {
		_, isSlurms := JobID(b)
		return c.slurm.cluster != "" && b.Slurm.Cluster == "" && isSlurms && !b.Persistent && (b.ListedBy != "" || b.Want.Teardown)
	}
	for _, e := range c.inOrder(unnamed) {
		c.edit(e, func(b *model.Buffer) { b.Slurm.Cluster = c.slurm.cluster })
	}
}

// LatestRuns returns the stored record of each job's latest run, oldest first.
func (c *Core) LatestRuns() (runs []*model.Buffer) {
	for name := range c.named {
		if e := c.latest(name, false); e != nil && e.saved != nil {
			runs = append(runs, e.saved)
		}
	}
	slices.SortFunc(runs, func(a, b *model.Buffer) int { return int(a.Serial - b.Serial) })
	return runs
}

// JobID is false of a buffer that is no Slurm job's.
func JobID(b *model.Buffer) (uint32, bool) {
	id, err := strconv.ParseUint(b.Name, 10, 32)
	return uint32(id), err == nil
}

// unsavedJobs lists the ids of the jobs and arrays whose results are not saved, for the filter to ask about.
func (c *Core) unsavedJobs() (ids []uint32) {
	add := func(b *model.Buffer) {
		if id, isSlurms := JobID(b); isSlurms {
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
	for e := range c.lost {
		if b := e.work; c.latest(b.Name, false) == e {
			add(b)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Results says how the output of jobs stands.
func (c *Core) Results(caller api.Caller, r api.ResultsRequest) (api.ResultsResponse, error) {
	if len(r.Jobs) > api.MaxResultsJobs {
		return api.ResultsResponse{}, api.Invalid("%d jobs are above the limit of %d; name their array, or ask in parts", len(r.Jobs), api.MaxResultsJobs)
	}
	asked, runs := map[string]bool{}, map[string][]api.RunResults{}
	for _, name := range r.Jobs {
		asked[name] = true
	}
	add := func(name string, b *model.Buffer) {
		run := api.RunResults{Token: b.Name, Slurm: b.Slurm, Results: b.Results()}
		if c.manages(caller, b) {
			run.Reason = b.Reason
			if len(b.Dropped) > 0 {
				run.Reason = "dropped " + b.Dropped[0]
			}
		} else if _, isSlurms := JobID(b); !isSlurms {
			return // only Slurm's jobs are known to everybody
		}
		runs[name] = append(runs[name], run)
	}
	for _, b := range c.LatestRuns() {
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

// AwaitsSlurm is true of a buffer that only Slurm's teardown would end.
func AwaitsSlurm(b *model.Buffer) bool {
	return !b.Persistent && b.Live() && !b.Want.Teardown && !strings.HasPrefix(b.Name, api.RunPrefix)
}

// A QueueSource is the host whose squeue answered, and its cluster's name if that is known.
type QueueSource = scheduler.Source

// knows reports whether the source would list b's job if Slurm still had it.
func knows(s QueueSource, b *model.Buffer) bool {
	if s.Cluster != "" && b.Slurm.Cluster != "" {
		return s.Cluster == b.Slurm.Cluster
	}
	return b.ListedBy == s.Host
}

// endForgotten does what Slurm's teardown would have: the buffer is saved, and then released or held.
func (c *Core) endForgotten(caller *api.Caller, e *entry) {
	if AwaitsSlurm(e.work) {
		c.auditBuffer(caller, "teardown", e.work, "Slurm does not know its job")
		c.edit(e, func(b *model.Buffer) {
			b.Want.Teardown = true
			if b.Ended.IsZero() && b.Ran() {
				b.Ended = cmp.Or(e.listed, b.Steps[model.Attach].Ended) // what central storage got since may be a rerun's
			}
		})
	}
}

// QueueListed says which of the jobs that await Slurm it still knows. Those that it has left out twice are ended.
type QueueListed struct {
	Source           QueueSource
	Listed, Unlisted []model.ID
}

func (l QueueListed) apply(c *Core) {
	for _, id := range l.Listed {
		e := c.active[id]
		if e == nil {
			continue
		}
		e.listed, e.unlisted = c.now, 0
		if e.work.ListedBy == "" || l.Source.Host < e.work.ListedBy {
			c.edit(e, func(b *model.Buffer) { b.ListedBy = l.Source.Host })
		}
	}
	for _, id := range l.Unlisted {
		e := c.active[id]
		if e == nil || !knows(l.Source, e.work) {
			continue
		}
		e.unlisted++
		if e.unlisted >= 2 {
			c.endForgotten(nil, e)
		}
	}
}

// EndForgotten ends a job that its scheduler no longer knows.
type EndForgotten struct{ ID model.ID }

func (r EndForgotten) start(c *Core, caller api.Caller) (wait, error) {
	if e := c.active[r.ID]; e != nil {
		c.endForgotten(&caller, e)
	}
	return untilCommitted, nil
}
