package mover

import (
	"sync"
	"sync/atomic"
	"time"
)

// burst is how much unused bandwidth can be saved up, and how soon a new limit counts.
const burst = 100 * time.Millisecond

// A throttle is a token bucket that may run into debt. Unlike x/time/rate's, its
// waiters hold no reservation, so they follow a limit that changes under them.
type throttle struct {
	// rate is in bytes a second, or zero for none.
	rate atomic.Int64

	mu     sync.Mutex
	credit float64
	filled time.Time
}

func (t *throttle) set(rate int64) { t.rate.Store(rate) }

// take returns zero if the bytes may go, or else how long to wait before asking again.
func (t *throttle) take(bytes int, now time.Time) time.Duration {
	rate := float64(t.rate.Load())
	if rate == 0 {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.filled) {
		t.credit = min(t.credit+now.Sub(t.filled).Seconds()*rate, rate*burst.Seconds())
		t.filled = now
	}
	if t.credit < 0 {
		return min(time.Duration(-t.credit/rate*float64(time.Second))+1, burst)
	}
	t.credit -= float64(bytes)
	return 0
}

// waitForRate waits for the right to move bytes, and reports whether the copy goes on.
func (c *copier) waitForRate(bytes int) bool {
	for c.throttle.rate.Load() != 0 && !c.stopped() {
		pause := c.throttle.take(bytes, time.Now())
		if pause == 0 {
			break
		}
		c.tally.step() // being held back is no stall
		time.Sleep(pause)
	}
	return !c.stopped()
}

func (c *copier) rateLimit() int64 {
	if c.Rate == nil {
		return 0
	}
	return c.Rate()
}

// applyRate sets this host's rate from the limit on the whole copy.
func (c *copier) applyRate() {
	c.dispatcher.mu.Lock()
	defer c.dispatcher.mu.Unlock()
	c.throttle.set(c.dispatcher.rateOf(&c.dispatcher.self, c.rateLimit()))
}
