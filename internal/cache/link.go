package cache

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"dataaccelerator/internal/files"
)

const (
	// endpointName is a file among the slots. Only the user can read it, and so only the user can connect.
	endpointName    = "endpoint"
	protocolVersion = 1
	helloLimit      = 10 * time.Second
	// absenceLimit is how long a node's calls wait for a server that is away.
	absenceLimit = 10 * time.Minute
)

type endpoint struct {
	Version                 int
	Network, Address, Token string
}

// Serve answers nodes on an IP address, or for "" on a local socket, until ctx ends.
func (s *Server) Serve(ctx context.Context, address string) error {
	e := endpoint{protocolVersion, "tcp", net.JoinHostPort(address, "0"), rand.Text()}
	if address == "" {
		e.Network, e.Address = "unix", "@dac-cache-"+rand.Text()
	}
	listener, err := net.Listen(e.Network, e.Address)
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	calls := rpc.NewServer()
	e.Address = listener.Addr().String()
	text, err := json.Marshal(e)
	if err := errors.Join(err, calls.RegisterName("Cache", service{ctx, s})); err != nil {
		return err
	}
	if err := files.Replace(filepath.Join(s.Slots, endpointName), text, 0o600); err != nil {
		return err
	}
	go s.tend(ctx)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		go func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			if admit(conn, e.Token) {
				calls.ServeConn(conn)
			}
		}()
	}
}

func admit(conn net.Conn, token string) bool {
	given := make([]byte, len(token))
	if conn.SetDeadline(time.Now().Add(helloLimit)) != nil {
		return false
	}
	_, err := io.ReadFull(conn, given)
	return err == nil && subtle.ConstantTimeCompare(given, []byte(token)) == 1 && conn.SetDeadline(time.Time{}) == nil
}

type service struct {
	life   context.Context
	server *Server
}

// Do answers one request.
func (s service) Do(r Request, reply *Reply) error {
	err := s.server.do(s.life, r, reply)
	if s.life.Err() != nil {
		return errors.New("the server is stopping") // the node asks the next one
	}
	if err != nil && !errors.As(err, &reply.Errno) {
		s.server.note(fmt.Sprintf("%q: %v", r.Path, err))
		reply.Errno = syscall.EIO
	}
	return nil
}

// A Client is a node's link to the server. It is safe for concurrent use.
type Client struct {
	// Slots is the server's directory, as this node has it mounted.
	Slots string

	mu    sync.Mutex
	calls *rpc.Client
}

// Do waits out a server's restart. It gives up with EINTR once abandon returns true.
func (c *Client) Do(r Request, abandon func() bool) Reply {
	const glance = 100 * time.Millisecond
	ticks := time.NewTicker(glance)
	defer ticks.Stop()
	for absentSince := time.Now(); time.Since(absentSince) < absenceLimit; {
		var reply Reply
		var done <-chan *rpc.Call
		calls := c.connect()
		if calls != nil {
			done = calls.Go("Cache.Do", r, &reply, nil).Done
		}
		for waiting := true; waiting; {
			select {
			case call := <-done:
				if call.Error == nil {
					return reply
				}
				c.disconnect(calls)
				done = nil
			case <-ticks.C:
				if abandon() {
					return Reply{Errno: syscall.EINTR}
				}
				if waiting = done != nil; waiting {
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
	if calls.Close(); c.calls == calls {
		c.calls = nil
	}
}
