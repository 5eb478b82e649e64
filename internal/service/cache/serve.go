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
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"dataaccelerator/internal/base/files"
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
	if err := errors.Join(err, calls.RegisterName("Cache", handler{ctx, s})); err != nil {
		return err
	}
	if err := files.Replace(filepath.Join(s.Slots, endpointName), text, 0o600); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() { s.runBackground(ctx) })
	defer background.Wait()
	defer stop()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		go func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			if authenticate(conn, e.Token) {
				calls.ServeConn(conn)
			}
		}()
	}
}

func authenticate(conn net.Conn, token string) bool {
	given := make([]byte, len(token))
	if conn.SetDeadline(time.Now().Add(helloLimit)) != nil {
		return false
	}
	_, err := io.ReadFull(conn, given)
	return err == nil && subtle.ConstantTimeCompare(given, []byte(token)) == 1 && conn.SetDeadline(time.Time{}) == nil
}

type handler struct {
	serving context.Context
	server  *Server
}

// Do answers one request.
func (s handler) Do(r Request, reply *Reply) error {
	err := s.server.once(r, reply, func() error { return s.server.do(s.serving, r, reply) })
	if s.serving.Err() != nil {
		return errors.New("the server is stopping") // the node asks the next one
	}
	if err != nil && !errors.As(err, &reply.Errno) {
		s.server.showStatus(fmt.Sprintf("%q: %v", r.Path, err))
		reply.Errno = syscall.EIO
	}
	return nil
}
