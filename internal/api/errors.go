package api

import (
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
)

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
