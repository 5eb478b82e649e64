package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/model"
)

// A link is a connected host, with the orders that it has yet to be sent.
type link struct {
	ctx    context.Context
	cut    context.CancelFunc
	unsent api.Orders
	news   wake.Signal
	// devices is the host's last inventory.
	devices []model.Device
	// traffic is its rails' last reading, which came at metered.
	traffic []api.Traffic
	metered time.Time
	// errands holds a channel for the answer to each that is under way.
	errands    map[int]chan api.Answer
	lastErrand int
}

// ServeHost gives an enrolled host its assignment and takes its reports. It
// returns when the stream breaks, the host is removed, or a newer stream from
// the same host takes over. The caller must then close the stream: a Send and
// a Receive may still be blocked on it.
func (c *Controller) ServeHost(ctx context.Context, host string, stream api.Stream[api.Report, api.Orders]) error {
	l, err := c.connect(ctx, host)
	if err != nil {
		return err
	}
	defer c.disconnect(host, l)
	broken := make(chan error, 2)
	go func() {
		for l.news.Wait(l.ctx) {
			if err := stream.Send(c.takeOrders(l)); err != nil {
				broken <- err
				return
			}
		}
	}()
	go func() {
		for l.ctx.Err() == nil {
			report, err := stream.Receive()
			if err != nil {
				broken <- err
				return
			}
			c.receive(host, l, report)
		}
	}()
	select {
	case err := <-broken:
		return err
	case <-l.ctx.Done():
		return errors.New("the link was closed, or replaced by a newer one")
	}
}

func (c *Controller) connect(ctx context.Context, host string) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts[host] == nil {
		return nil, fmt.Errorf("%s is not a member of the cluster", host)
	}
	l := &link{unsent: api.Orders{Site: new(c.site)}, news: wake.New(), errands: map[int]chan api.Answer{}}
	l.ctx, l.cut = context.WithCancel(ctx)
	c.sendWhole(host, l)
	if old := c.links[host]; old != nil {
		old.cut()
	}
	c.links[host] = l
	c.liftLimits(host, l.unsent.Tasks)
	delete(c.absent, host)
	c.edited.Set() // queued buffers may fit now
	return l, nil
}

func (c *Controller) sendWhole(host string, l *link) {
	l.unsent.Whole, l.unsent.Term, l.unsent.Boot, l.unsent.Tasks = true, c.Term, c.storedBoots[host], map[model.ID][]api.Task{}
	for id, e := range c.active {
		if tasks := e.assigned[host]; tasks != nil {
			l.unsent.Tasks[id] = tasks
		}
	}
	l.news.Set()
}

// sweep has a host undo the mounts that its assignment leaves out.
func (c *Controller) sweep(host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.links[host]; l != nil {
		c.sendWhole(host, l)
	}
}

func (c *Controller) disconnect(host string, l *link) {
	l.cut()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links[host] == l {
		delete(c.links, host)
		c.absent[host] = time.Now()
		c.reconcileAll()
		time.AfterFunc(c.AbsenceLimit, c.edited.Set) // its space then leaves the view
	}
}

func (c *Controller) takeOrders(l *link) *api.Orders {
	c.mu.Lock()
	defer c.mu.Unlock()
	orders := l.unsent
	l.unsent = api.Orders{Tasks: map[model.ID][]api.Task{}}
	return &orders
}

func (c *Controller) receive(host string, l *link, report *api.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links[host] != l {
		return
	}
	if report.Inventory != nil {
		c.takeInventory(c.hosts[host], l, report.Inventory)
		c.takeBoot(c.hosts[host], report.Inventory.Boot)
		c.takeHoldings(c.hosts[host], report.Inventory.Holdings)
		if c.hosts[host].Is(model.StorageRole) {
			c.noteFlushes()
		}
	}
	if report.Meters != nil {
		c.takeMeters(host, l, report.Meters)
	}
	for number, result := range report.Requests {
		if answer := l.errands[number]; answer != nil {
			answer <- result
			delete(l.errands, number)
		}
	}
	for _, r := range report.Results {
		c.takeResult(host, r)
	}
	for _, m := range report.Messages {
		c.relay(host, m)
	}
}

// takeResult believes a host only about the tasks that it was given.
func (c *Controller) takeResult(host string, r api.Result) {
	e := c.active[r.Task.Buffer]
	if e == nil || !e.hasTask(host, r.Task) {
		return
	}
	if !r.Done {
		e.progress[r.Task] = r.Transfer
		return
	}
	if r.Reading != nil && (r.Task.Action != model.Erase || r.Task.Attempt == 1) {
		c.takeReading(host, e, *r.Reading)
	}
	r.Faults = c.quarantine(host, e.work.Volume, r.Faults)
	if r.Task.Action == model.RunServices {
		e.progress[r.Task] = &model.Transfer{Notes: []string{"starting again, after: " + r.Error}}
	}
	if r.Task.Action == model.RunMove && e.work.RecordMove(r.Task.Attempt, r.Outcome, time.Now()) ||
		e.work.Record(r.Task.Action, r.Task.Attempt, host, r.Outcome, time.Now()) {
		if r.Unflushed {
			c.markAttached(e.work, host, func(Pool) bool { return true })
		}
		c.touch(e)
		c.reconcile(e)
	}
}
