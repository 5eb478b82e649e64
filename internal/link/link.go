// Package link joins hosts to the controller, over HTTP/2 and mutual TLS. Hosts
// dial out: for their orders, for their certificates, and for their users' calls.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

const (
	joinPath   = "/dac.v1.Link/Join"
	renewPath  = "/dac.v1.Link/Renew"
	followPath = "/dac.v1.Link/Follow"
	// servicePath starts every procedure of package api.
	servicePath = "/dac.v1.Service/"

	// A host vouches for the caller of a forwarded call with these.
	uidHeader = "Dac-Uid"
	gidHeader = "Dac-Gid"
)

// Limits on one message. The first orders after a reconnection hold all of a host's tasks.
const (
	maxEnrolmentBytes = 16 << 10
	maxReportBytes    = 64 << 20
	maxAnswerBytes    = 256 << 20
)

const (
	dialLimit = 5 * time.Second
	callLimit = 30 * time.Second
)

type joinRequest struct {
	Token string `json:"token"`
	Name  string `json:"name"`
	// Roles narrows the token's, if set.
	Roles []buffer.Role `json:"roles,omitempty"`
	// Request is a certificate request, in DER.
	Request []byte `json:"request"`
	// Returning means that the key has been certified before. Unless the host is
	// still a member, the answer is NotFound, and it must make a new key.
	Returning bool `json:"returning,omitempty"`
}

type certificateResponse struct {
	Certificate []byte `json:"certificate"`
}

// http2Settings make either end notice a dead peer within 15 seconds.
func http2Settings() (*http.Protocols, *http.HTTP2Config) {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	return protocols, &http.HTTP2Config{
		SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second, WriteByteTimeout: 15 * time.Second,
		MaxConcurrentStreams: 1000, // Slurm's calls wait for as long as their copies
	}
}

// newHTTPClient ignores proxy variables, and follows no redirection.
func newHTTPClient(config *tls.Config, dial func(context.Context, string, string) (net.Conn, error)) *http.Client {
	transport := &http.Transport{
		TLSClientConfig: config, DialContext: dial, TLSHandshakeTimeout: 2 * dialLimit,
		DisableCompression: true, IdleConnTimeout: 30 * time.Second,
	}
	transport.Protocols, transport.HTTP2 = http2Settings()
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func clientOptions(limit int) connect.ClientOption {
	return connect.WithClientOptions(connect.WithCodec(api.Codec{}), connect.WithReadMaxBytes(limit),
		connect.WithAcceptCompression("gzip", nil, nil))
}

func handlerOptions(limit int) connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithCodec(api.Codec{}), connect.WithReadMaxBytes(limit),
		connect.WithCompression("gzip", nil, nil))
}

// plain drops the protocol's prefix from an error.
func plain(err error) error {
	if wrapped, ok := errors.AsType[*connect.Error](err); ok && wrapped.Unwrap() != nil {
		return wrapped.Unwrap()
	}
	return err
}

// refuse answers a call of any kind with an error.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = connect.NewErrorWriter().Write(w, r, err) // it fails only if the caller has gone
}

// pause waits before a retry, for longer after more failures in a row. The
// jitter keeps a whole cluster from dialling at once.
func pause(ctx context.Context, failures int) {
	longest := min(200*time.Millisecond<<min(failures, 4), 3*time.Second)
	select {
	case <-time.After(longest/2 + rand.N(longest/2)):
	case <-ctx.Done():
	}
}
