package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler"
)

// longestListingRest bounds the time that setups leave to the schedulers between two listings.
const longestListingRest = 3 * time.Second

// An endedListing is the latest answer of endedJobs. Its lock only makes the listings take turns.
type endedListing struct {
	sync.Mutex
	started, next time.Time
	tokens        map[string]bool
}

// mayHaveEnded is true of a running job whose scheduler can be asked about it. One with no cluster was set up by hand.
func (c *Controller) mayHaveEnded(b *model.Buffer) bool {
	_, checks := c.SchedulerOf(b).(scheduler.EndChecker)
	return checks && b.Phase == model.Running && b.Origin.Cluster != ""
}

// endedJobs returns the tokens of the jobs that are running by our records, but not by their schedulers'.
// A scheduler sets up many jobs at once, and may send its whole queue each time. Callers
// therefore use the same listing, if it began after they asked.
func (c *Controller) endedJobs() map[string]bool {
	asked := time.Now()
	listing := &c.ended
	listing.Lock()
	defer listing.Unlock()
	if listing.started.After(asked) {
		return listing.tokens
	}
	wait.Sleep(c.life, time.Until(listing.next))
	listing.started = time.Now()
	listing.tokens = map[string]bool{}
	for _, s := range scheduler.Implementing[scheduler.EndChecker](c.Schedulers) {
		for _, token := range c.askWhichEnded(s) {
			listing.tokens[token] = true
		}
	}
	listing.next = time.Now().Add(min(3*time.Since(listing.started), longestListingRest))
	return listing.tokens
}

func (c *Controller) askWhichEnded(s scheduler.EndChecker) []string {
	name := s.Traits().Name
	var running []string
	for _, b := range Read(c, (*state.Core).Buffers) {
		if c.belongsTo(b, name) && c.mayHaveEnded(b) {
			running = append(running, b.Name)
		}
	}
	if len(running) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.life, QueueLimit)
	defer cancel()
	ended, err := s.Ended(ctx, c.ForScheduler(s), running)
	if err != nil {
		slog.Warn("cannot ask "+name+" whether the jobs that write a job's input have ended", "error", err)
	}
	return ended
}
