// Package link joins hosts to the controller, over HTTP/2 and mutual TLS. Hosts
// dial out: for their orders, for their certificates, and for their users' calls.
package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// Only the stream of orders and reports depends on protocol.Version. Joining, renewing and users' calls work across
// versions, so a host that waits for its upgrade stays a member, and its running jobs can still call dacctl.
const (
	joinPath  = "/dac.v1.Link/Join"
	renewPath = "/dac.v1.Link/Renew"
	// followPath is unknown to a controller of the first protocol, which checks no version and would count the host as up.
	followPath = "/dac.v1.Link/Orders"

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
	Roles []model.Role `json:"roles,omitempty"`
	// Request is a certificate request, in DER.
	Request []byte `json:"request"`
	// Returning means that the key has been certified before. Unless the host is
	// still a member, the answer is NotFound, and it must make a new key.
	Returning bool `json:"returning,omitempty"`
}

type certificateResponse struct {
	Certificate []byte `json:"certificate"`
}

// http2Settings make an end notice a dead peer within patience.
func http2Settings(patience time.Duration) (*http.Protocols, *http.HTTP2Config) {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	return protocols, &http.HTTP2Config{
		SendPingTimeout: patience / 3, PingTimeout: 2 * patience / 3, WriteByteTimeout: 15 * time.Second,
		MaxConcurrentStreams: 1000, // Slurm's calls wait for as long as their copies
	}
}

// A host gives up on a silent controller at about the time that another takes over.
const hostPatience, controllerPatience = 7 * time.Second, 15 * time.Second

func clientOptions(limit int) connect.ClientOption {
	return connect.WithClientOptions(connect.WithCodec(protocol.Codec{}), connect.WithReadMaxBytes(limit),
		connect.WithAcceptCompression("gzip", nil, nil))
}

func handlerOptions(limit int) connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithCodec(protocol.Codec{}), connect.WithReadMaxBytes(limit),
		connect.WithCompression("gzip", nil, nil))
}

// plain drops the protocol's prefix from an error.
func plain(err error) error {
	if wrapped, ok := errors.AsType[*connect.Error](err); ok && wrapped.Unwrap() != nil {
		return wrapped.Unwrap()
	}
	return err
}

// pause waits before a retry, for longer after more failures in a row. The
// jitter keeps a whole cluster from dialling at once.
func pause(ctx context.Context, failures int) {
	longest := min(200*time.Millisecond<<min(failures, 4), 3*time.Second)
	wait.Sleep(ctx, longest/2+rand.N(longest/2))
}
