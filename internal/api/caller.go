package api

import (
	"context"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// A Caller is who made a request, as the kernel or a certificate vouches.
type Caller struct {
	UID, GID uint32
	// Host is where the request came from.
	Host string
	// Roles are that host's.
	Roles []model.Role
}

type callerKey struct{}

// WithCaller marks the requests made under ctx as the caller's.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns what WithCaller stored.
func CallerOf(ctx context.Context) (Caller, bool) {
	c, ok := ctx.Value(callerKey{}).(Caller)
	return c, ok
}

// Peer asks the kernel who is at the other end of a Unix connection.
func Peer(conn net.Conn) (Caller, error) {
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return Caller{}, fmt.Errorf("%s is not a Unix socket", conn.LocalAddr())
	}
	raw, err := local.SyscallConn()
	if err != nil {
		return Caller{}, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) {
		peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(err, peerErr); err != nil {
		return Caller{}, err
	}
	return Caller{UID: peer.Uid, GID: peer.Gid}, nil
}
