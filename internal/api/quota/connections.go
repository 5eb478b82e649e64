package quota

import (
	"net"
	"sync"
)

// MaxConnections is for each user on one host's socket. It leaves room to be told of the limit on calls.
const MaxConnections = 2 * CallsAtOnce

// Connections keeps one user from taking all of a daemon's file descriptors. Its zero value is ready.
type Connections struct {
	mu     sync.Mutex
	users  map[net.Conn]uint32
	counts map[uint32]int
}

// Opened closes a connection that is over its user's limit.
func (c *Connections) Opened(conn net.Conn, uid uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == nil {
		c.users, c.counts = map[net.Conn]uint32{}, map[uint32]int{}
	}
	if c.counts[uid] >= MaxConnections {
		conn.Close()
		return
	}
	c.users[conn] = uid
	c.counts[uid]++
}

// Closed may be called for any connection.
func (c *Connections) Closed(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if uid, counted := c.users[conn]; counted {
		delete(c.users, conn)
		c.counts[uid]--
	}
}
