package agent

import (
	"context"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// A gauge watches how full one attached buffer is.
type gauge struct {
	stop context.CancelFunc
	// fill is nil once it has been reported.
	fill atomic.Pointer[model.Fill]
}

// startGauge measures the buffer until ctx ends. It rests so that measuring takes at most a twentieth of the time.
func (h *Host) startGauge(ctx context.Context, id model.ID, t protocol.MountTask, path string) {
	if h.Gauge == nil {
		return
	}
	g := new(gauge)
	ctx, g.stop = context.WithCancel(ctx)
	if old, had := h.gauges.Swap(id, g); had {
		old.(*gauge).stop()
	}
	go func() {
		defer h.gauges.CompareAndDelete(id, g)
		for wait.Sleep(ctx, model.MeterPeriod); ctx.Err() == nil; {
			began := time.Now()
			if fill, err := h.Gauge(ctx, t.Attachments.Own(), path); err == nil {
				g.fill.Store(&fill)
			}
			wait.Sleep(ctx, max(model.MeterPeriod, 20*time.Since(began)))
		}
	}()
}

// lastFill measures a buffer before it is unmounted, and delays that only briefly. It returns nil if it has no reading.
func (h *Host) lastFill(ctx context.Context, t protocol.UnmountTask, path string) *model.Reading {
	if h.Gauge == nil || !t.Gauge || t.Hurry {
		return nil
	}
	if _, err := h.readNote(t.Token); err != nil { // it is not attached
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var fill model.Fill
	err := wait.Within(context.WithoutCancel(ctx), 2*time.Second, func() (err error) {
		fill, err = h.Gauge(ctx, t.Attachments.Own(), path)
		return err
	})
	if err != nil {
		return nil
	}
	return &model.Reading{Fill: &fill}
}
