package server

import (
	"maps"
	"slices"
	"time"

	"dataaccelerator/internal/model"
)

// unclean lists, for each host, the jobs that have ended and may still be mounted there.
func (c *Controller) unclean() map[string][]string {
	jobs := map[string][]string{}
	for _, e := range slices.AppendSeq(slices.Collect(maps.Keys(c.badDetaches)), maps.Values(c.active)) {
		if detach := e.work.Steps[model.Detach]; detach.Over() {
			for host := range detach.Errors {
				if s := c.surveys[host]; s == nil && detach.Ended.After(c.started) || s != nil && s.at.Before(detach.Ended) {
					jobs[host] = append(jobs[host], e.work.Name)
				}
			}
		}
	}
	for host, s := range c.surveys {
		if s.holdings != nil {
			for _, token := range s.holdings.Attached {
				if !c.attachedSince(token, host, s.at.Add(-time.Second)) {
					jobs[host] = append(jobs[host], token)
				}
			}
		}
		jobs[host] = slices.Compact(slices.Sorted(slices.Values(jobs[host])))
	}
	return jobs
}

// attachedSince reports whether a job is attached to a host, or has left it cleanly since a time.
func (c *Controller) attachedSince(token, host string, since time.Time) bool {
	return slices.ContainsFunc(c.named[token], func(e *entry) bool {
		detach := e.work.Steps[model.Detach]
		return attachedTo(e.work, host) ||
			detach.Over() && detach.Ended.After(since) && detach.Errors[host] == "" && slices.Contains(e.work.Want.Nodes, host)
	})
}
