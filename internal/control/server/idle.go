package server

import (
	"log/slog"
	"time"

	"dataaccelerator/internal/control/state"
)

// Idle reports whether nothing will happen until somebody calls or a hold ends.
func (c *Controller) Idle() bool { return Read(c, (*state.Core).Idle) }

// Flush is for a daemon that is Idle, and whose buffers all lie on its own host. It reports
// whether nothing was left to do. Otherwise it calls flush, and puts the result on record.
func (c *Controller) Flush(flush func() error) (done bool) {
	began := time.Now()
	unflushed := Read(c, (*state.Core).Unflushed)
	if len(unflushed) == 0 {
		return true
	}
	if err := flush(); err != nil {
		slog.Error("cannot flush the buffers", "error", err)
		return true
	}
	c.Handle(state.Flushed{Buffers: unflushed, Before: began})
	return false
}
