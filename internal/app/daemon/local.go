package daemon

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/quota"
)

// A localServer answers on the host's Unix socket.
type localServer struct {
	listener net.Listener
	// host gives every caller its Host and Roles.
	host    api.Caller
	handler http.Handler
	// exempt chooses the callers who have no quota.
	exempt      func(api.Caller) bool
	connections quota.Connections
	// begun and ended count calls.
	begun, ended atomic.Int64
}

// listenLocally opens the socket to every user if the daemon is root, and otherwise to its own.
func listenLocally(socket string, host api.Caller, handler http.Handler, exempt func(api.Caller) bool) (*localServer, error) {
	mode := fs.FileMode(0o600)
	if os.Geteuid() == 0 {
		mode = 0o666
	}
	listener, err := api.Listen(socket, mode)
	return &localServer{listener: listener, host: host, handler: quota.Limit(handler, exempt), exempt: exempt}, err
}

func (s *localServer) serve(ctx context.Context) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.begun.Add(1)
			defer s.ended.Add(1)
			s.handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: time.Minute,
		IdleTimeout:       2 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			caller, err := api.Peer(conn)
			if err != nil {
				return ctx // without a caller every request is refused
			}
			caller.Host, caller.Roles = s.host.Host, s.host.Roles
			if !s.exempt(caller) {
				s.connections.Opened(conn, caller.UID)
			}
			return api.WithCaller(ctx, caller)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				s.connections.Closed(conn)
			}
		},
	}
	// Waiting callers lose their connection, and ask the next daemon again.
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// awaitIdle returns after a whole period with no call, at whose end idle is true.
func (s *localServer) awaitIdle(ctx context.Context, period time.Duration, idle func() bool) {
	for {
		ended := s.ended.Load()
		select {
		case <-time.After(period):
		case <-ctx.Done():
			return
		}
		if s.begun.Load() == ended && idle() {
			return
		}
	}
}
