package link

import (
	"net"
	"net/http"
	"sync"
	"time"

	"dataaccelerator/internal/api/protocol"

	"connectrpc.com/connect"
)

// A servedStream may be used after its handler has returned, which the stream inside may not. Its calls then fail.
type servedStream struct {
	bidi *connect.BidiStream[protocol.Report, protocol.Orders]
	// inUse is shared by Send and Receive.
	inUse  sync.RWMutex
	closed bool
}

func (s *servedStream) Send(orders *protocol.Orders) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed {
		return net.ErrClosed
	}
	return s.bidi.Send(orders)
}

func (s *servedStream) Receive() (*protocol.Report, error) {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	return s.bidi.Receive()
}

// close interrupts a Send and a Receive that are under way, and waits for them.
func (s *servedStream) close(response *http.ResponseController) {
	// HTTP/2 supports both. Writing gets a moment, to tell the host why.
	_ = response.SetReadDeadline(time.Now().Add(-time.Second))
	_ = response.SetWriteDeadline(time.Now().Add(time.Second))
	s.inUse.Lock()
	defer s.inUse.Unlock()
	s.closed = true
}

// A followedStream starts with orders that have been received already.
type followedStream struct {
	*connect.BidiStreamForClient[protocol.Report, protocol.Orders]
	first *protocol.Orders
	learn func(controllers []string)
}

func (s *followedStream) Receive() (orders *protocol.Orders, err error) {
	orders, s.first = s.first, nil
	if orders == nil {
		orders, err = s.BidiStreamForClient.Receive()
	}
	if err == nil && orders.Site != nil && len(orders.Site.Controllers) > 0 {
		s.learn(orders.Site.Controllers)
	}
	return orders, err
}
