// Package server runs the controller. It turns calls, hosts' reports and the passing of time into
// events for package state, and carries out their effects: commits, orders, replies and log lines.
//
// Its lock is held only while the core decides, and never across I/O. The messages of copies pass it by.
package server

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/scheduler/all"
	services "dataaccelerator/internal/service/all"
)

// Settings are the site's choices: the core's, and those that need I/O.
type Settings struct {
	state.Settings
	// HoldCommand, if set, tells a buffer's owner of a hold.
	HoldCommand string
	// QueuePeriod, if set, is how often the scheduler is asked which jobs it still knows.
	QueuePeriod time.Duration
	// SaveView keeps the copy that answers while the daemon is down.
	SaveView func(api.View) error
}

// A Controller is a running core. It is safe for concurrent use.
type Controller struct {
	Settings
	store *store.Store
	life  context.Context
	// commits has room for the one commit that the core allows at a time.
	commits        chan *state.Commit
	log            *logQueue
	resultsChanged wake.Signal
	ended          endedListing
	router         *router

	mu          sync.Mutex
	core        *state.Core
	connections map[string]*connection
	// replies holds a channel, with room for its reply, for each call that is waiting.
	replies  map[state.CallID]chan state.Reply
	lastCall state.CallID
	// timer sends a Tick at next.
	timer *time.Timer
	next  time.Time
}

// Open loads the records. The controller works until life ends; call Run next.
func Open(life context.Context, s *store.Store, settings Settings) (*Controller, error) {
	stored, err := load(life, s)
	if err != nil {
		return nil, err
	}
	return newController(life, s, settings, stored)
}

func newController(life context.Context, s *store.Store, settings Settings, stored state.Stored) (*Controller, error) {
	settings.RandomText = rand.Text
	settings.Services = services.Services
	settings.Schedulers = all.Schedulers
	core, err := state.New(settings.Settings, stored, time.Now())
	if err != nil {
		return nil, err
	}
	if err := settings.SaveView(core.View()); err != nil {
		return nil, err
	}
	c := &Controller{
		Settings: settings, store: s, life: life,
		commits: make(chan *state.Commit, 1), log: newLogQueue(), resultsChanged: wake.New(), router: newRouter(),
		core: core, connections: map[string]*connection{}, replies: map[state.CallID]chan state.Reply{},
	}
	c.Handle(state.Tick{})
	return c, nil
}

// Run does the controller's I/O until its life ends.
func (c *Controller) Run() {
	c.followSchedulers()
	go c.log.write()
	defer c.log.close()
	c.commitAll()
}

// Handle gives the core an event.
func (c *Controller) Handle(event state.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handle(event)
}

// handle needs the lock. It only queues the effects, and so keeps them in the order of their events.
func (c *Controller) handle(event state.Event) {
	effects := c.core.Handle(time.Now(), event)
	if effects.Commit != nil {
		c.commits <- effects.Commit
	}
	for _, host := range effects.Removed {
		c.cut(host)
	}
	protocol.ShareEncodings(effects.Orders)
	for host, orders := range effects.Orders {
		c.connections[host].queue(orders)
	}
	c.router.update(effects.Routes) // after the orders, so that no message overtakes its task
	c.log.add(effects.Logs)
	for _, reply := range effects.Replies {
		c.replies[reply.Call] <- reply
		delete(c.replies, reply.Call)
	}
	for _, b := range effects.Holds {
		go c.announceHold(b)
	}
	if effects.ResultsChanged {
		c.resultsChanged.Set()
	}
	c.setTimer(effects.Next)
}

func (c *Controller) setTimer(next time.Time) {
	if next.Equal(c.next) {
		return
	}
	if c.timer != nil {
		c.timer.Stop()
	}
	c.next = next
	if !next.IsZero() && c.life.Err() == nil {
		c.timer = time.AfterFunc(time.Until(next), c.tick)
	}
}

func (c *Controller) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next = time.Time{} // the same deadline needs a new timer if the wall clock has been set back
	c.handle(state.Tick{})
}

// Call gives the core a request, and waits for its reply.
func (c *Controller) Call(ctx context.Context, caller api.Caller, request state.Request) (state.Reply, error) {
	id, replied := c.startCall(caller, request)
	var err error
	select {
	case reply := <-replied:
		return reply, reply.Err
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.life.Done():
		err = api.Unavailable("dacd is stopping")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handle(state.HangUp{ID: id})
	delete(c.replies, id)
	return state.Reply{}, err
}

// startCall defers its unlock because net/http recovers from a panic, which would otherwise stop every later call.
func (c *Controller) startCall(caller api.Caller, request state.Request) (state.CallID, <-chan state.Reply) {
	replied := make(chan state.Reply, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastCall++
	c.replies[c.lastCall] = replied
	c.handle(state.Call{ID: c.lastCall, Caller: caller, Request: request})
	return c.lastCall, replied
}

// Inspect lets look read the core as it is now. It runs under the lock, so it must do no I/O.
func (c *Controller) Inspect(look func(*state.Core)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handle(state.Tick{})
	look(c.core)
}

// Read is Inspect, for a question with one answer.
func Read[Answer any](c *Controller, question func(*state.Core) Answer) (answer Answer) {
	c.Inspect(func(core *state.Core) { answer = question(core) })
	return answer
}
