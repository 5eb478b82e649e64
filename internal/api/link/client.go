package link

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/api/protocol"
)

// A Client is a joined host's end of the link. It is safe for concurrent use.
type Client struct {
	identity *pki.Identity
	web      *http.Client
	// localIP and controller are the two ends of the last connection.
	localIP, controller atomic.Value
}

// NewClient returns a client of whichever of the identity's controllers leads.
func NewClient(id *pki.Identity) *Client {
	c := &Client{identity: id}
	c.web = newHTTPClient(c.dial)
	return c
}

// Close ends the connections that are idle.
func (c *Client) Close() { c.web.CloseIdleConnections() }

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	if err := c.identity.CheckExpiry(); err != nil {
		return nil, err // the handshake would not say why it failed
	}
	conn, err := dialLeader(ctx, c.identity.ClientTLS(), c.identity.Membership().Controllers())
	if err == nil {
		c.localIP.Store(conn.LocalAddr().(*net.TCPAddr).IP.String())
		c.controller.Store(conn.RemoteAddr().String())
	}
	return conn, err
}

// controllers names all of them, for messages.
func (c *Client) controllers() string {
	return strings.Join(c.identity.Membership().Controllers(), " or ")
}

// LocalIP returns the address from which this host last reached the controller.
func (c *Client) LocalIP() string {
	ip, _ := c.localIP.Load().(string)
	return ip
}

// Renew asks for a new certificate.
func (c *Client) Renew(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	client := connect.NewClient[api.Empty, certificateResponse](c.web, leaderURL+renewPath, clientOptions(maxEnrolmentBytes))
	response, err := client.CallUnary(ctx, connect.NewRequest(&api.Empty{}))
	if err != nil {
		return nil, plain(err)
	}
	return response.Msg.Certificate, nil
}

// A Follower takes orders from a stream until it breaks.
type Follower func(context.Context, protocol.Stream[protocol.Orders, protocol.Report]) error

// Follow gives the follower one stream after another, until ctx ends.
func (c *Client) Follow(ctx context.Context, follow Follower) {
	const steady, reminder = 5 * time.Second, 10 * time.Minute
	var logged time.Time
	var loggedRefusal bool
	for failures := 0; ctx.Err() == nil; failures++ {
		var connected time.Time
		err := c.followOnce(ctx, follow, func() {
			connected = time.Now()
			logged = time.Time{}
			slog.Info("connected", "controller", c.controller.Load())
		})
		if ctx.Err() != nil {
			return
		}
		if !connected.IsZero() && time.Since(connected) > steady {
			failures = 0
		}
		refusal := connect.CodeOf(err) == connect.CodePermissionDenied || c.identity.CheckExpiry() != nil
		if refusal != loggedRefusal || time.Since(logged) > reminder {
			logged = time.Now()
			loggedRefusal = refusal
			slog.Warn("no link to the controller; buffers stay as they are", "controller", c.controllers(), "error", plain(err))
		}
		pause(ctx, failures)
	}
}

func (c *Client) followOnce(ctx context.Context, follow Follower, onConnected func()) error {
	ctx, cancel := context.WithCancel(ctx)
	client := connect.NewClient[protocol.Report, protocol.Orders](protocolCheck{c}, leaderURL+followPath, clientOptions(maxAnswerBytes))
	bidi := client.CallBidiStream(ctx)
	_ = bidi.Send(nil) // only the headers; Receive tells of a failure
	// The transport notices the end of ctx only once the request's body is closed.
	context.AfterFunc(ctx, func() { _ = bidi.CloseRequest() })
	defer func() {
		cancel()
		_ = bidi.CloseResponse()
	}()
	// The follower starts only on a link that works, so LocalIP is known by then.
	first, err := bidi.Receive()
	if err != nil {
		return err
	}
	onConnected()
	return follow(ctx, &followedStream{bidi, first, c.Learn})
}

// Learn notes where controllers are.
func (c *Client) Learn(controllers []string) {
	if err := c.identity.Learn(controllers); err != nil {
		slog.Error("cannot store the controllers' addresses for the next start", "error", err)
	}
}
