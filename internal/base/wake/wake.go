// Package wake tells a worker that there is work, without ever blocking the sender.
package wake

import "context"

// A Signal folds any number of Set calls into one wake-up.
type Signal chan struct{}

// New returns a signal that is not set.
func New() Signal { return make(Signal, 1) }

// Set makes the current or next Wait return.
func (s Signal) Set() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns true once s is set, and false once ctx has ended.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}
