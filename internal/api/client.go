package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/base/wait"
)

// ErrUnreachable means that no daemon answered within the client's patience.
var ErrUnreachable = errors.New("dacd does not answer")

// A Client calls the daemon on this host. It is safe for concurrent use.
type Client struct {
	Socket string
	// Patience is how long each absence of the daemon is waited out.
	Patience time.Duration
	http     *http.Client
}

// NewClient returns a client of the daemon at socket. It ignores proxy variables.
func NewClient(socket string, patience time.Duration) *Client {
	dial := func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		err = withShortPath(socket, func(path string) error {
			conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
			return err
		})
		return conn, err
	}
	transport := &http.Transport{DialContext: dial, DisableCompression: true, IdleConnTimeout: time.Minute}
	return &Client{Socket: socket, Patience: patience, http: &http.Client{Transport: transport}}
}

// Call makes the call, and makes it again if the daemon goes away meanwhile.
func (p Procedure[Request, Response]) Call(ctx context.Context, c *Client, request Request) (Response, error) {
	const pause, longCall = 100 * time.Millisecond, 2 * time.Second
	client := connect.NewClient[Request, Response](c.http, "http://dacd"+p.path(),
		connect.WithCodec(Codec{}), connect.WithAcceptCompression("gzip", nil, nil))
	var none Response
	absentSince := time.Now()
	for {
		started := time.Now()
		response, err := client.CallUnary(ctx, connect.NewRequest(&request))
		switch {
		case err == nil:
			return *response.Msg, nil
		case ctx.Err() != nil:
			return none, context.Cause(ctx)
		case connect.CodeOf(err) == connect.CodeAborted && time.Since(absentSince) < c.Patience:
		case answered(err) != nil:
			return none, answered(err)
		case errors.Is(err, fs.ErrPermission):
			return none, fmt.Errorf("%w at %s: permission denied; it serves only the user who started it", ErrUnreachable, c.Socket)
		case time.Since(started) > longCall && !connect.IsWireError(err):
			absentSince = time.Now() // it was there until now
		}
		if time.Since(absentSince) >= c.Patience {
			return none, fmt.Errorf("%w at %s (%w); start it, or set %s", ErrUnreachable, c.Socket, rootCause(err), SocketVariable)
		}
		wait.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return none, context.Cause(ctx)
		}
	}
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
