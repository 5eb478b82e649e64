package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// errNoAnswer means that an errand may yet be done.
var errNoAnswer = errors.New("no answer")

// ask has a host do one errand, and waits for its answer.
func (c *Controller) ask(ctx context.Context, host string, errand api.HostRequest) (none api.Answer, _ error) {
	c.mu.Lock()
	l := c.links[host]
	if l == nil {
		c.mu.Unlock()
		return none, api.Failed("no host named %q is connected; see dacctl nodes", host)
	}
	answer := make(chan api.Answer, 1)
	l.lastErrand++
	errand.Number, l.errands[l.lastErrand] = l.lastErrand, answer
	l.unsent.Requests = append(l.unsent.Requests, errand)
	l.news.Set()
	c.mu.Unlock()
	select {
	case result := <-answer:
		return result, nil
	case <-l.ctx.Done():
		return none, api.Failed("%w from %s, which disconnected; try again", errNoAnswer, host)
	case <-time.After(c.StepLimit):
		return none, api.Failed("%w from %s within %s; it may be erasing a drive, so see its dacd's log", errNoAnswer, host, c.StepLimit)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// require is ask, with the host's failure as its error.
func (c *Controller) require(ctx context.Context, host string, errand api.HostRequest) (api.Answer, error) {
	answer, err := c.ask(ctx, host, errand)
	if answer.Error != "" {
		err = api.Failed("on %s: %s", host, answer.Error)
	}
	return answer, err
}

// runErrand is ask, for an errand that only succeeds or fails.
func (c *Controller) runErrand(ctx context.Context, host string, errand api.HostRequest) error {
	_, err := c.require(ctx, host, errand)
	return err
}

const rescanLimit = 10 * time.Second

// rescan has some hosts take their inventory. One that is slow keeps its last answer.
func (c *Controller) rescan(ctx context.Context, chosen func(*model.Host) bool) {
	ctx, cancel := context.WithTimeout(ctx, rescanLimit)
	defer cancel()
	var scans sync.WaitGroup
	c.mu.Lock()
	for name := range c.links {
		if chosen(c.hosts[name]) {
			scans.Go(func() { _ = c.runErrand(ctx, name, api.HostRequest{}) })
		}
	}
	c.mu.Unlock()
	scans.Wait()
	_ = c.administer(ctx, func() error { return nil }) // so that dacctl pools agrees with the answer
}
