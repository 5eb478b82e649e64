package api

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"dataaccelerator/internal/base/files"

	"golang.org/x/sys/unix"
)

// Listen opens the socket in place of a stale one. The caller must hold the
// directory's lock. The file stays after Close, to show that a daemon belongs here.
func Listen(socket string, mode fs.FileMode) (net.Listener, error) {
	if err := files.Remove(socket); err != nil {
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

// DefaultSocket is where a cluster's daemon listens. It is not under /run,
// because the saved View beside it must outlive a reboot.
const DefaultSocket = "/var/lib/dac/" + SocketName

// SocketName is the socket's name in a daemon's state directory.
const SocketName = "dacd.sock"

// SocketVariable overrides DefaultSocket.
const SocketVariable = "DAC_SOCKET"

// Socket returns the path that clients should use.
func Socket() string { return cmp.Or(os.Getenv(SocketVariable), DefaultSocket) }
