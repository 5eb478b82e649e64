package controller

import (
	"context"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wake"
)

// A link is a connected host, with the orders that it has yet to be sent.
type link struct {
	unsent api.Orders
	news   wake.Signal
}

// ServeHost gives a host its assignment and takes its reports, until the
// stream breaks. A newer stream from the same host takes over.
func (c *Controller) ServeHost(ctx context.Context, host string, stream api.Stream[api.Report, api.Orders]) error {
	l := c.connect(host)
	ctx, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stop()
	defer c.disconnect(host, l)
	sender.Go(func() {
		for l.news.Wait(ctx) {
			if stream.Send(c.takeOrders(l)) != nil {
				return
			}
		}
	})
	for {
		report, err := stream.Receive()
		if err != nil {
			return err
		}
		c.receive(host, report)
	}
}

func (c *Controller) connect(host string) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &link{unsent: api.Orders{Whole: true, Tasks: map[buffer.ID][]api.Task{}}, news: wake.New()}
	for id, e := range c.active {
		if tasks := e.assigned[host]; tasks != nil {
			l.unsent.Tasks[id] = tasks
		}
	}
	l.news.Set()
	c.links[host] = l
	delete(c.absent, host)
	return l
}

func (c *Controller) disconnect(host string, l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links[host] == l {
		delete(c.links, host)
		c.absent[host] = time.Now()
		c.reconcileAll()
	}
}

func (c *Controller) takeOrders(l *link) *api.Orders {
	c.mu.Lock()
	defer c.mu.Unlock()
	orders := l.unsent
	l.unsent = api.Orders{Tasks: map[buffer.ID][]api.Task{}}
	return &orders
}

// receive believes a host only about the tasks that it was given.
func (c *Controller) receive(host string, report *api.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range report.Results {
		e := c.active[r.Task.Buffer]
		if e == nil || !e.hasTask(host, r.Task) {
			continue
		}
		action, step := e.work.Current()
		if action != r.Task.Action || step.Attempt != r.Task.Attempt {
			continue
		}
		if !r.Done {
			e.progress = r.Transfer
		} else if e.work.Record(action, step.Attempt, host, r.Outcome, time.Now()) {
			c.touch(e)
			c.reconcile(e)
		}
	}
}
