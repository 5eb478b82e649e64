package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
)

// MaxRequestBytes bounds a request. The largest real one is a script's header.
const MaxRequestBytes = 8 << 20

// A Procedure is one call of the service.
type Procedure[Request, Response any] struct{ Name string }

func (p Procedure[Request, Response]) path() string { return "/dac.v1.Service/" + p.Name }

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

// Invalid is the error for a request that can never succeed as written.
func Invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}

// Denied is the error for a caller who lacks the right.
func Denied(format string, args ...any) error {
	return connect.NewError(connect.CodePermissionDenied, fmt.Errorf(format, args...))
}

// NotFound is the error for an unknown name.
func NotFound(format string, args ...any) error {
	return connect.NewError(connect.CodeNotFound, fmt.Errorf(format, args...))
}

// Failed is the error for work that failed, or that the buffer's state forbids.
func Failed(format string, args ...any) error {
	return connect.NewError(connect.CodeFailedPrecondition, fmt.Errorf(format, args...))
}

// Unavailable is the error that makes a client ask again.
func Unavailable(format string, args ...any) error {
	return connect.NewError(connect.CodeUnavailable, fmt.Errorf(format, args...))
}

// Exceeded is the error for a user who is over a limit on calls. A client asks again.
func Exceeded(format string, args ...any) error {
	return connect.NewError(connect.CodeAborted, fmt.Errorf(format, args...))
}

// Refuse answers a call of any kind with an error.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = connect.NewErrorWriter().Write(w, r, err) // it fails only if the caller has gone
}

// IsNotFound reports whether a call named something unknown.
func IsNotFound(err error) bool { return connect.CodeOf(err) == connect.CodeNotFound }

// answer is the daemon's error, without the protocol's prefix.
type answer struct{ cause *connect.Error }

func (a answer) Error() string { return a.cause.Message() }
func (a answer) Unwrap() error { return a.cause }

// answered returns the daemon's verdict, or nil if err carries none.
func answered(err error) error {
	var cause *connect.Error
	if errors.As(err, &cause) && connect.IsWireError(err) && cause.Code() != connect.CodeUnavailable {
		return answer{cause}
	}
	return nil
}
