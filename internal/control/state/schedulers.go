package state

import (
	"cmp"
	"regexp"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler"
)

// safeToken holds for every scheduler's tokens, which become parts of file names and of Status.UniqueName.
// It has no underscore, which ends the token in the name of a mount point.
var safeToken = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.-]{0,63}$`)

// CheckToken refuses a token that no job can have, or whose job the caller may not drive.
func (s *Settings) CheckToken(caller api.Caller, token string) error {
	if s.Schedulers.Owner(token) == nil || !safeToken.MatchString(token) {
		return api.Invalid("%q is no job's token; give Slurm's job id", token)
	}
	return s.requireDriver(caller, token)
}

// requireDriver refuses a caller who may not drive the token's life cycle.
// A token that no scheduler owns falls under the rule of the site's main one.
func (s *Settings) requireDriver(caller api.Caller, token string) error {
	owner := s.Schedulers.Owner(token)
	if owner == nil && len(s.Schedulers) > 0 {
		owner = s.Schedulers[0]
	}
	if owner != nil {
		if err := owner.Authorize(caller); err != nil {
			return err
		}
	}
	return RequireUserHost(caller)
}

// SchedulerOf returns the scheduler of b's job. It is nil for a persistent buffer, whatever its name.
func (s *Settings) SchedulerOf(b *model.Buffer) scheduler.Scheduler {
	if b.Persistent {
		return nil
	}
	return s.Schedulers.Owner(b.Name)
}

// traits are zero for a buffer that has no scheduler.
func (s *Settings) traits(b *model.Buffer) scheduler.Traits {
	if owner := s.SchedulerOf(b); owner != nil {
		return owner.Traits()
	}
	return scheduler.Traits{}
}

// needsKeeper is true of a job that no scheduler will tear down.
func (s *Settings) needsKeeper(b *model.Buffer) bool { return s.traits(b).NeedsKeeper }

// clusterNames holds the name of the cluster that calls us, by the name of its scheduler.
type clusterNames map[string]string

// Cluster is empty until that scheduler has named its cluster.
func (c *Core) Cluster(schedulerName string) string { return c.clusters[schedulerName] }

func (c *Core) setCluster(schedulerName, cluster string) {
	if c.clusters == nil {
		c.clusters = clusterNames{}
	}
	c.clusters[schedulerName] = cluster
}

// noteForSchedulers sees each record as it is stored or loaded. Was is nil the first time.
func (c *Core) noteForSchedulers(was, b *model.Buffer) {
	if was == nil {
		if b.Origin.Cluster != "" {
			c.setCluster(c.traits(b).Name, b.Origin.Cluster)
		}
		return
	}
	results := b.Results()
	final := results == model.ResultsSaved || results == model.ResultsLost
	if final && was.Phase != b.Phase {
		c.effects.ResultsChanged = true
	}
}

// NameCluster gives the name of a scheduler's cluster to those of its jobs whose setup did not learn it,
// so that the name outlasts a restart. An empty Cluster means the name that is already known.
type NameCluster struct{ Scheduler, Cluster string }

func (e NameCluster) apply(c *Core) {
	cluster := cmp.Or(model.ClipFact(e.Cluster), c.Cluster(e.Scheduler))
	if cluster == "" {
		return
	}
	c.setCluster(e.Scheduler, cluster)
	unnamed := func(b *model.Buffer) bool {
		// A job that has never been listed may be somebody's trial by hand, which a name would expose to being taken for forgotten.
		genuine := b.ListedBy != "" || b.Want.Teardown
		return genuine && b.Origin.Cluster == "" && c.traits(b).Name == e.Scheduler
	}
	for _, job := range c.inOrder(unnamed) {
		c.edit(job, func(b *model.Buffer) { b.Origin.Cluster = cluster })
	}
}
