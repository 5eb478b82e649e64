package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// A connection is a host's link, with the orders that it has yet to be sent. The controller's lock guards it.
type connection struct {
	ctx  context.Context
	cut  context.CancelFunc
	news wake.Signal
	// unsent is nil when there is nothing to send.
	unsent *protocol.Orders
	// answers holds a channel, with room for its answer, for each request that is under way.
	answers     map[int]chan protocol.Answer
	lastRequest int
}

// queue does nothing for a host that has just been removed, which has no connection.
func (conn *connection) queue(orders *protocol.Orders) {
	switch {
	case conn == nil:
		return
	case conn.unsent == nil:
		conn.unsent = orders
	default:
		conn.unsent.Merge(orders)
	}
	conn.news.Set()
}

// Enrol records a host that has proved its right to join.
func (c *Controller) Enrol(ctx context.Context, h model.Host) error {
	_, err := c.Call(ctx, api.Caller{}, state.Enrol(h))
	return err
}

// Member returns the host that a certificate names, unless it has been removed since.
func (c *Controller) Member(name, enrolment string) (h model.Host, found bool) {
	c.Inspect(func(core *state.Core) { h, found = core.Host(name) })
	if !found || h.Enrolment != enrolment {
		return model.Host{}, false
	}
	return h, true
}

// Standbys returns the addresses of the other controllers.
func (c *Controller) Standbys() []string {
	return Read(c, func(core *state.Core) []string { return core.Controllers(c.Self) })
}

// ServeHost gives an enrolled host its assignment and takes its reports. It
// returns when the stream breaks, the host is removed, or a newer stream from
// the same host takes over. The caller must then close the stream: a Send and
// a Receive may still be blocked on it.
func (c *Controller) ServeHost(ctx context.Context, host string, stream protocol.Stream[protocol.Report, protocol.Orders]) error {
	conn, err := c.connect(ctx, host)
	if err != nil {
		return err
	}
	defer c.disconnect(host, conn)
	broken := make(chan error, 2)
	go func() { broken <- c.sendOrders(conn, stream) }()
	go func() { broken <- c.receiveReports(host, conn, stream) }()
	select {
	case err := <-broken:
		return cmp.Or(err, errLinkClosed)
	case <-conn.ctx.Done():
		return errLinkClosed
	}
}

// RefuseHost notes why a member gets no link, and ends any that is left from before it changed its release.
func (c *Controller) RefuseHost(host string, why protocol.Mismatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut(host)
	c.handle(state.HostRefused{Host: host, Why: why})
}

var errLinkClosed = errors.New("the link was closed, or replaced by a newer one")

func (c *Controller) connect(ctx context.Context, host string) (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := c.core.Host(host); !found {
		return nil, fmt.Errorf("%s is not a member of the cluster", host)
	}
	conn := &connection{news: wake.New(), answers: map[int]chan protocol.Answer{}}
	conn.ctx, conn.cut = context.WithCancel(ctx)
	c.cut(host)
	c.connections[host] = conn
	c.handle(state.Connected{Host: host})
	return conn, nil
}

// cut ends a host's connection, if it has one. It needs the lock.
func (c *Controller) cut(host string) {
	if conn := c.connections[host]; conn != nil {
		conn.cut()
		delete(c.connections, host)
	}
}

func (c *Controller) disconnect(host string, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connections[host] == conn {
		c.cut(host)
		c.handle(state.Disconnected{Host: host})
	}
}

func (c *Controller) sendOrders(conn *connection, stream protocol.Stream[protocol.Report, protocol.Orders]) error {
	for conn.news.Wait(conn.ctx) {
		c.mu.Lock()
		orders := conn.unsent
		conn.unsent = nil
		c.mu.Unlock()
		if orders == nil {
			continue
		}
		if err := stream.Send(orders); err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) receiveReports(host string, conn *connection, stream protocol.Stream[protocol.Report, protocol.Orders]) error {
	for conn.ctx.Err() == nil {
		report, err := stream.Receive()
		if err != nil {
			return err
		}
		c.receive(host, conn, report)
	}
	return nil
}

func (c *Controller) receive(host string, conn *connection, report *protocol.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connections[host] != conn {
		return
	}
	// This comes first, so that whoever asked finds the inventory that came with the answer.
	c.handle(state.Reported{Host: host, Report: report})
	for number, answer := range report.Answers {
		if answered := conn.answers[number]; answered != nil {
			answered <- answer
			delete(conn.answers, number)
		}
	}
}
