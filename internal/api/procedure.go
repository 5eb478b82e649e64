package api

import (
	"context"
	"encoding/json"
	"net/http"

	"connectrpc.com/connect"
)

// MaxRequestBytes bounds a request. The largest real one is a script's header.
const MaxRequestBytes = 8 << 20

// ServicePath starts the path of every procedure.
const ServicePath = "/dac.v1.Service/"

// A Procedure is one call of the service.
type Procedure[Request, Response any] struct{ Name string }

func (p Procedure[Request, Response]) path() string { return ServicePath + p.Name }

// Handle serves p on mux. The server must put a Caller in each request's context.
func (p Procedure[Request, Response]) Handle(
	mux *http.ServeMux, serve func(context.Context, Caller, Request) (Response, error),
) {
	unary := func(ctx context.Context, request *Request) (*Response, error) {
		caller, ok := CallerOf(ctx)
		if !ok {
			return nil, Denied("the daemon cannot tell who is calling")
		}
		response, err := serve(ctx, caller, *request)
		if err != nil && ctx.Err() != nil {
			return nil, Unavailable("dacd is stopping")
		}
		return &response, err
	}
	mux.Handle(p.path(), connect.NewUnaryHandlerSimple(p.path(), unary,
		connect.WithCodec(Codec{}), connect.WithReadMaxBytes(MaxRequestBytes),
		connect.WithCompression("gzip", nil, nil))) // a user's quota goes by the size on the wire
}

// Codec carries Go structs as JSON.
type Codec struct{}

// Name is the content type's last part.
func (Codec) Name() string { return "json" }

// Marshal encodes a message.
func (Codec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

// Unmarshal decodes a message.
func (Codec) Unmarshal(data []byte, message any) error { return json.Unmarshal(data, message) }
