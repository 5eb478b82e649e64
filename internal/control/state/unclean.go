package state

import (
	"maps"
	"slices"
	"time"

	"dataaccelerator/internal/model"
)

// Unclean lists, for each host, the jobs that have ended and may still be mounted there.
func (c *Core) Unclean() map[string][]string {
	jobs := map[string][]string{}
	for _, e := range slices.AppendSeq(slices.Collect(maps.Keys(c.badDetaches)), maps.Values(c.active)) {
		detach := e.work.Steps[model.Detach]
		if !detach.Over() {
			continue
		}
		for _, host := range detach.FailedHosts() {
			// A survey that is later than the failure says for certain, and is read below.
			lastKnown := c.started
			if s := c.surveys[host]; s != nil {
				lastKnown = s.At
			}
			if detach.Ended.After(lastKnown) {
				jobs[host] = append(jobs[host], e.work.Name)
			}
		}
	}
	for host, s := range c.surveys {
		for _, token := range s.Attached {
			if !c.attachedSince(token, host, s.At.Add(-time.Second)) {
				jobs[host] = append(jobs[host], token)
			}
		}
	}
	for host, tokens := range jobs {
		jobs[host] = slices.Compact(slices.Sorted(slices.Values(tokens)))
	}
	return jobs
}

// attachedSince reports whether a job is attached to a host, or has left it cleanly since a time.
func (r *records) attachedSince(token, host string, since time.Time) bool {
	return slices.ContainsFunc(r.named[token], func(e *entry) bool {
		detach := e.work.Steps[model.Detach]
		left := detach.Over() && detach.Ended.After(since) && e.work.OnNode(host)
		leftCleanly := left && !detach.FailedOn(host)
		return leftCleanly || attachedTo(e.work, host)
	})
}
