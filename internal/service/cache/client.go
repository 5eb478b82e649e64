package cache

import (
	"encoding/json"
	"math/rand/v2"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A Client is a node's link to the server. It is safe for concurrent use.
type Client struct {
	// Slots is the server's directory, as this node has it mounted.
	Slots string

	mu    sync.Mutex
	calls *rpc.Client
	last  CallID
	// unanswered holds the numbers of the calls that may yet be repeated, in order.
	unanswered []uint64
}

// number gives a request its ID, and returns the function that ends its call.
func (c *Client) number(r *Request) (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last.Number++
	if c.last.Client == 0 {
		c.last.Client = rand.Uint64() | 1
	}
	id := c.last
	c.unanswered = append(c.unanswered, id.Number)
	r.ID, r.Oldest = id, c.unanswered[0]
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unanswered = slices.DeleteFunc(c.unanswered, func(number uint64) bool { return number == id.Number })
	}
}

// Do waits out a server's restart. It gives up with EINTR once abandon returns true.
// Wrote is the exception, and ends with ENOTCONN: a process must be able to exit, and the next server looks at the slot.
func (c *Client) Do(r Request, abandon func() bool) Reply {
	const pollPeriod = 100 * time.Millisecond
	if r.changes() || r.Op == Open || r.Op == Close {
		defer c.number(&r)()
	}
	ticks := time.NewTicker(pollPeriod)
	defer ticks.Stop()
	for absentSince := time.Now(); time.Since(absentSince) < absenceLimit; {
		var reply Reply
		var done <-chan *rpc.Call
		calls := c.connect()
		if calls != nil {
			done = calls.Go("Cache.Do", r, &reply, nil).Done
		} else if r.Op == Wrote {
			return Reply{Errno: syscall.ENOTCONN}
		}
		for waiting := true; waiting; {
			select {
			case call := <-done:
				if call.Error == nil {
					return reply
				}
				c.disconnect(calls)
				done = nil
				r.Repeat = true
			case <-ticks.C:
				if abandon() {
					return Reply{Errno: syscall.EINTR}
				}
				waiting = done != nil
				if waiting {
					absentSince = time.Now()
				}
			}
		}
	}
	return Reply{Errno: syscall.EIO}
}

// connect returns nil if the server is away.
func (c *Client) connect() *rpc.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls != nil {
		return c.calls
	}
	var e endpoint
	text, err := os.ReadFile(filepath.Join(c.Slots, endpointName))
	if err != nil || json.Unmarshal(text, &e) != nil || e.Version != protocolVersion {
		return nil
	}
	conn, err := net.DialTimeout(e.Network, e.Address, helloLimit)
	if err != nil {
		return nil
	}
	_, _ = conn.Write([]byte(e.Token)) // a failure shows in the first call
	c.calls = rpc.NewClient(conn)
	return c.calls
}

func (c *Client) disconnect(calls *rpc.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	calls.Close()
	if c.calls == calls {
		c.calls = nil
	}
}
