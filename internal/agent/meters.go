package agent

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wait"
)

// meter reports readings for as long as a link lasts.
func (a *Agent) meter(ctx context.Context) {
	for wait.Sleep(ctx, buffer.MeterPeriod); ctx.Err() == nil; wait.Sleep(ctx, buffer.MeterPeriod) {
		if meters := a.machine.Measure(ctx); len(meters.Buffers)+len(meters.Rails) > 0 {
			a.mu.Lock()
			a.report.Meters = &meters
			a.news.Set()
			a.mu.Unlock()
		}
	}
}

// A gauge watches how full one attached buffer is.
type gauge struct {
	stop context.CancelFunc
	// fill is nil once it has been reported.
	fill atomic.Pointer[buffer.Fill]
}

// Measure waits for neither a drive nor a mount.
func (h *Host) Measure(context.Context) api.Meters {
	meters := api.Meters{Buffers: map[buffer.ID]buffer.Reading{}}
	var claims []*buffer.Claim
	_ = h.withClaims(func(all map[buffer.ID]*buffer.Claim) error { // the inventory reports a failure
		claims = slices.Collect(maps.Values(all))
		return nil
	})
	for _, c := range claims {
		if r := h.count(c.Volume); r != nil {
			meters.Buffers[c.Volume.ID] = *r
		}
	}
	for id, value := range h.gauges.Range {
		g, r := value.(*gauge), meters.Buffers[id.(buffer.ID)]
		if r.Fill = g.fill.Swap(nil); r.Fill != nil {
			meters.Buffers[id.(buffer.ID)] = r
		}
	}
	return meters
}

// count returns nil if no slice of v is to be seen here.
func (h *Host) count(v buffer.Volume) *buffer.Reading {
	if h.Drives == nil {
		return nil
	}
	r := &buffer.Reading{At: time.Now(), Drives: map[buffer.DriveID]buffer.IO{}}
	for _, s := range v.All() {
		for _, partition := range s.Partitions() {
			if s.Host != h.Name || s.Drive == "" {
				continue
			}
			io, found := h.Drives.Count(partition)
			if !found {
				return nil // a part would look like a reset
			}
			r.Drives[s.Drive] = r.Drives[s.Drive].Plus(io)
		}
	}
	if len(r.Drives) == 0 {
		return nil
	}
	return r
}

// startGauge looks until ctx ends, for at most a twentieth of the time.
func (h *Host) startGauge(ctx context.Context, t api.Task, path string) {
	if h.Gauge == nil || !t.Gauge {
		return
	}
	g := new(gauge)
	ctx, g.stop = context.WithCancel(ctx)
	if old, had := h.gauges.Swap(t.Buffer, g); had {
		old.(*gauge).stop()
	}
	go func() {
		defer h.gauges.CompareAndDelete(t.Buffer, g)
		for wait.Sleep(ctx, buffer.MeterPeriod); ctx.Err() == nil; {
			began := time.Now()
			if fill, err := h.Gauge(ctx, t.Volumes[""], path); err == nil {
				g.fill.Store(&fill)
			}
			wait.Sleep(ctx, max(buffer.MeterPeriod, 20*time.Since(began)))
		}
	}()
}

// lastFill keeps a job's end waiting only briefly. It is nil if there is nothing to tell.
func (h *Host) lastFill(ctx context.Context, t api.Task, path string) *buffer.Reading {
	if h.Gauge == nil || !t.Gauge || t.Hurry {
		return nil
	}
	if _, err := h.readNote(t.Token); err != nil { // it is not attached
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var fill buffer.Fill
	if wait.Within(context.WithoutCancel(ctx), 2*time.Second, func() (err error) { fill, err = h.Gauge(ctx, t.Volumes[""], path); return err }) != nil {
		return nil
	}
	return &buffer.Reading{Fill: &fill}
}
