package server

import (
	"log/slog"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// A survey is what a host last said that it holds.
type survey struct {
	at time.Time
	// holdings is nil from a release that gives none.
	holdings *api.Holdings
	// strays holds, by buffer, the slices that no record covers. They count as used.
	strays map[model.ID]model.Claim
}

// lateSurvey is how long after a release a survey that was taken before it may arrive.
const lateSurvey = 2 * time.Minute

// surveyed reports whether a host may be given slices: it is there, and its strays are known.
func (c *Controller) surveyed(host string) bool { return c.connected(host) && c.surveys[host] != nil }

func (c *Controller) takeHoldings(h *model.Host, holdings *api.Holdings) {
	s := &survey{at: time.Now(), holdings: holdings, strays: map[model.ID]model.Claim{}}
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
	if holdings == nil || !h.Is(model.StorageRole) {
		return
	}
	for _, claim := range holdings.Claims {
		id := claim.Volume.ID
		_, known := last.strays[id]
		claim = c.unrecorded(claim, known).On(h.Name)
		if len(claim.Volume.All()) == 0 {
			continue
		}
		s.strays[id] = claim
		if !known {
			slog.Warn("a server holds slices that are not on record; they are kept; run dacctl fsck", "host", h.Name, "name", claim.Name, "buffer", id)
		}
	}
	if len(s.strays)+len(last.strays) > 0 {
		c.edited.Set()
	}
}

// unrecorded returns the part of a claim that its record, if it has one, leaves out.
func (c *Controller) unrecorded(claim model.Claim, wasStray bool) model.Claim {
	e := c.active[claim.Volume.ID]
	if e != nil && e.work.Volume != nil && e.work.Phase != model.Erasing {
		v := &claim.Volume
		v.Slices, v.Raw = e.work.Volume.Lacks(v.Slices), e.work.Volume.Lacks(v.Raw)
		v.Capacity = model.Usable(v.Slices)
		return claim
	}
	justErased := e != nil || slices.ContainsFunc(c.named[claim.Name], func(old *entry) bool {
		return old.work.ID == claim.Volume.ID && time.Since(old.work.Released) < lateSurvey
	})
	if justErased && !wasStray {
		return model.Claim{}
	}
	return claim
}

func (c *Controller) hasStrays(id model.ID) bool {
	for _, s := range c.surveys {
		if _, has := s.strays[id]; has {
			return true
		}
	}
	return false
}
