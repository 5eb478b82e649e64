package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"dataaccelerator/internal/buffer"

	"golang.org/x/sys/unix"
)

// A Caller is who made a request, as the kernel or a certificate vouches.
type Caller struct {
	UID, GID uint32
	// Host is where the request came from.
	Host string
	// Roles are that host's.
	Roles []buffer.Role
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

// Listen opens the socket in place of a stale one. The caller must hold the
// directory's lock. The file stays after Close, to show that a daemon belongs here.
func Listen(socket string, mode fs.FileMode) (net.Listener, error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var listener *net.UnixListener
	err := withShortPath(socket, func(path string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", socket, err)
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(socket, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// withShortPath gives use a name for the socket that fits the kernel's 107 bytes.
func withShortPath(socket string, use func(path string) error) error {
	if len(socket) < len(unix.RawSockaddrUnix{}.Path) {
		return use(socket)
	}
	dir, err := os.OpenFile(filepath.Dir(socket), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket)))
}
