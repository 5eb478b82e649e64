package server

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

type hostStream = protocol.Stream[protocol.Report, protocol.Orders]

// A connection is a host's link, with the orders that it has yet to be sent.
type connection struct {
	stream hostStream
	// ctx ends with the link, and its cause says why.
	ctx context.Context
	cut context.CancelCauseFunc

	// The controller's lock guards these. answers holds a channel, with room for its answer, for each request that is under way.
	answers     map[int]chan protocol.Answer
	lastRequest int

	// mu guards the rest, so that thousands of senders do not contend for the controller's lock.
	mu sync.Mutex
	// unsent is nil when there is nothing to send.
	unsent *protocol.Orders
	// sending means that a goroutine will see to unsent. An idle link has none.
	sending bool
}

// queue does nothing for a host that has no connection.
func (conn *connection) queue(orders *protocol.Orders) {
	if conn == nil {
		return
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.unsent == nil {
		conn.unsent = orders
	} else {
		conn.unsent.Merge(orders)
	}
	if !conn.sending {
		conn.sending = true
		go conn.sendOrders()
	}
}

func (conn *connection) sendOrders() {
	for orders := conn.takeOrders(); orders != nil; orders = conn.takeOrders() {
		if err := conn.stream.Send(orders); err != nil {
			conn.cut(err)
			return
		}
	}
}

func (conn *connection) takeOrders() *protocol.Orders {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.unsent == nil || conn.ctx.Err() != nil {
		conn.sending = false
		return nil
	}
	orders := conn.unsent
	conn.unsent = nil
	return orders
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
func (c *Controller) ServeHost(ctx context.Context, host string, stream hostStream) error {
	conn, err := c.connect(ctx, host, stream)
	if err != nil {
		return err
	}
	defer c.disconnect(host, conn)
	reports := make(chan *protocol.Report, queuedReports)
	var broken error
	go func() {
		defer close(reports)
		broken = c.receiveReports(host, conn, reports)
	}()
	for conn.ctx.Err() == nil {
		select {
		case report, open := <-reports:
			if open {
				c.receive(host, conn, report)
			} else {
				conn.cut(broken)
			}
		case <-conn.ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return errLinkClosed
	}
	return context.Cause(conn.ctx)
}

// RefuseHost notes why a member gets no link, and ends any that is left from before it changed its release.
func (c *Controller) RefuseHost(host string, why protocol.Mismatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut(host)
	c.handle(state.HostRefused{Host: host, Why: why})
}

var errLinkClosed = errors.New("the link was closed, or replaced by a newer one")

func (c *Controller) connect(ctx context.Context, host string, stream hostStream) (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := c.core.Host(host); !found {
		return nil, fmt.Errorf("%s is not a member of the cluster", host)
	}
	conn := &connection{stream: stream, answers: map[int]chan protocol.Answer{}}
	conn.ctx, conn.cut = context.WithCancelCause(ctx)
	c.cut(host)
	c.connections[host] = conn
	c.handle(state.Connected{Host: host})
	c.router.add(host, conn)
	return conn, nil
}

// cut ends a host's connection, if it has one. It needs the lock.
func (c *Controller) cut(host string) {
	if conn := c.connections[host]; conn != nil {
		conn.cut(errLinkClosed)
		delete(c.connections, host)
		c.router.remove(host)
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

// queuedReports may wait for the core on one link, while the messages behind them are forwarded.
const queuedReports = 32

// receiveReports forwards a host's messages itself, and passes on the reports that have news for the core.
func (c *Controller) receiveReports(host string, conn *connection, forCore chan<- *protocol.Report) error {
	for conn.ctx.Err() == nil {
		report, err := conn.stream.Receive()
		if err != nil {
			return err
		}
		c.router.forward(host, conn, report.Messages)
		if report.OnlyMessages() {
			continue
		}
		select {
		case forCore <- report:
		case <-conn.ctx.Done():
		}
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
