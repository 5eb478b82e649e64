package controller

import (
	"fmt"
	"slices"
	"time"

	"dataaccelerator/internal/buffer"
)

// A Pool is the settings of a pool that lies in one host's directory.
type Pool struct {
	Name, Backend, Host string
	Grain, Capacity     buffer.Size
}

func (c *Controller) pool(name string) (Pool, bool) {
	i := slices.IndexFunc(c.Pools, func(p Pool) bool { return p.Name == name || name == "" })
	if i < 0 {
		return Pool{}, false
	}
	return c.Pools[i], true
}

// admit places the queued buffers that fit, oldest first. One that does not fit
// lets younger ones pass, since it may be waiting for a hold of days to end.
func (c *Controller) admit() {
	queued := c.inOrder(func(b *buffer.Buffer) bool { return b.Phase == buffer.Queued })
	if len(queued) == 0 {
		return
	}
	used, held := map[string]buffer.Size{}, map[string]buffer.Size{}
	for _, e := range c.active {
		if b := e.work; b.Volume != nil {
			used[b.Pool] += b.Capacity
			if !b.HeldUntil.IsZero() {
				held[b.Pool] += b.Capacity
			}
		}
	}
	for _, e := range queued {
		b := e.work
		pool, _ := c.pool(b.Pool)
		reason := c.dependency(e)
		if free := max(pool.Capacity-used[b.Pool], 0); reason == "" && b.Capacity > free {
			reason = fmt.Sprintf("waiting for space: needs %s, and pool %s has %s free, with %s in held buffers",
				b.Capacity, b.Pool, free, held[b.Pool])
		}
		if reason != "" {
			if reason != b.Reason {
				c.edit(e, func(b *buffer.Buffer) { b.Reason = reason })
			}
			continue
		}
		var volume *buffer.Volume
		if b.Capacity > 0 {
			volume = &buffer.Volume{
				ID: b.ID, Pool: pool.Name, Backend: pool.Backend, Owner: b.Owner, Capacity: b.Capacity,
				Slices: []buffer.Slice{{Host: pool.Host, Size: b.Capacity}},
			}
		}
		used[b.Pool] += b.Capacity
		c.edit(e, func(b *buffer.Buffer) { b.Place(volume, pool.Host, time.Now()) })
	}
}

// dependency names the other buffer that a queued job must wait for, if any.
func (c *Controller) dependency(e *entry) string {
	b := e.work
	for _, use := range b.Uses {
		if other := c.active[use.ID]; other == nil || other.work.Phase != buffer.Ready {
			return "waiting for the persistent buffer " + use.Name + " to be made"
		}
	}
	for _, earlier := range c.named[b.Name] {
		old := earlier.work
		if old.Serial >= b.Serial || old.Persistent || b.Persistent || !old.HeldUntil.IsZero() {
			continue
		}
		// The two share mount points, and this run's input may be that one's output.
		if old.Phase == buffer.Detaching || old.Phase == buffer.StagingOut && old.Owner.UID == b.Owner.UID {
			return "waiting for an earlier run with this job id to be saved"
		}
	}
	return ""
}
