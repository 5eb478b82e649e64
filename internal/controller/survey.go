package controller

import (
	"log/slog"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// A survey is what a host last said that it holds.
type survey struct {
	at time.Time
	// holdings is nil from a release that gives none.
	holdings *api.Holdings
	// strays holds, by buffer, the slices that no record covers. They count as used.
	strays map[buffer.ID]buffer.Claim
}

// lateSurvey is how long after a release a survey that was taken before it may arrive.
const lateSurvey = 2 * time.Minute

// surveyed reports whether a host may be given slices: it is there, and its strays are known.
func (c *Controller) surveyed(host string) bool { return c.connected(host) && c.surveys[host] != nil }

func (c *Controller) takeHoldings(h *buffer.Host, holdings *api.Holdings) {
	s := &survey{at: time.Now(), holdings: holdings, strays: map[buffer.ID]buffer.Claim{}}
	last := c.surveys[h.Name]
	if last == nil {
		last = new(survey)
		c.edited.Set()
	}
	c.surveys[h.Name] = s
	if last.at.IsZero() && holdings != nil && len(holdings.Attached) > 0 {
		for _, e := range c.active {
			if e.saved != nil && (e.saved.Restored || e.saved.Persistent) {
				c.dispatch(e) // this node may be one of its peers
			}
		}
	}
	if holdings == nil || !h.Is(buffer.StorageRole) {
		return
	}
	for _, claim := range holdings.Claims {
		id := claim.Volume.ID
		_, known := last.strays[id]
		if claim = c.unrecorded(claim, known).On(h.Name); len(claim.Volume.All()) == 0 {
			continue
		}
		if s.strays[id] = claim; !known {
			slog.Warn("a server holds slices that are not on record; they are kept; run dacctl fsck", "host", h.Name, "name", claim.Name, "buffer", id)
		}
	}
	if len(s.strays)+len(last.strays) > 0 {
		c.edited.Set()
	}
}

// unrecorded returns the part of a claim that its record, if it has one, leaves out.
func (c *Controller) unrecorded(claim buffer.Claim, wasStray bool) buffer.Claim {
	e := c.active[claim.Volume.ID]
	if e != nil && e.work.Volume != nil && e.work.Phase != buffer.Erasing {
		v := &claim.Volume
		v.Slices, v.Raw = e.work.Volume.Lacks(v.Slices), e.work.Volume.Lacks(v.Raw)
		v.Capacity = buffer.Usable(v.Slices)
		return claim
	}
	justErased := e != nil || slices.ContainsFunc(c.named[claim.Name], func(old *entry) bool {
		return old.work.ID == claim.Volume.ID && time.Since(old.work.Released) < lateSurvey
	})
	if justErased && !wasStray {
		return buffer.Claim{}
	}
	return claim
}

func (c *Controller) hasStrays(id buffer.ID) bool {
	for _, s := range c.surveys {
		if _, has := s.strays[id]; has {
			return true
		}
	}
	return false
}

// flushDelay is twice the time that Linux keeps a write in memory by default.
const flushDelay = time.Minute

// takeBoot casts doubt on the buffers whose last writes a server may have lost. It needs the survey from before.
func (c *Controller) takeBoot(h *buffer.Host, boot string) {
	if boot == "" || boot == h.Boot {
		return
	}
	restarted := h.Boot != ""
	h.Boot = boot
	c.putHost(h)
	var flushed time.Time
	if last := c.surveys[h.Name]; last != nil {
		flushed = last.at.Add(-flushDelay)
	}
	for _, e := range c.active {
		if pool, _ := c.pool(e.work.Pool); restarted && pool.ForgetsWrites && e.work.ServerRestarted(h.Name, flushed, time.Now()) {
			c.touch(e)
			c.reconcile(e)
		}
	}
}

// unclean lists, for each host, the jobs that have ended and may still be mounted there.
func (c *Controller) unclean() map[string][]string {
	jobs := map[string][]string{}
	for name, entries := range c.named {
		for _, e := range entries {
			if detach := e.work.Steps[buffer.Detach]; detach.Over() {
				for host := range detach.Errors {
					if s := c.surveys[host]; s == nil && detach.Ended.After(c.started) || s != nil && s.at.Before(detach.Ended) {
						jobs[host] = append(jobs[host], name)
					}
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
		detach := e.work.Steps[buffer.Detach]
		return attachedTo(e.work, host) ||
			detach.Over() && detach.Ended.After(since) && detach.Errors[host] == "" && slices.Contains(e.work.Want.Nodes, host)
	})
}
