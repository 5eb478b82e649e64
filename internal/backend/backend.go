// Package backend is the contract between an agent and a kind of file system.
package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// A Backend does one host's part in volumes. Every method may be repeated,
// also after being killed half-way. Calls for different volumes run at once.
type Backend interface {
	// Create makes this host's part of the slices from v.Made on, and so also
	// grows a live volume. A slice that already holds this volume's data keeps it.
	// Once Create has returned on all of the volume's hosts, the whole capacity
	// is usable and Furnish has been done.
	Create(ctx context.Context, v buffer.Volume) error
	// Serve brings this host's part back after a restart or a reboot, keeps it
	// running, and admits v.Peers alone. It never formats.
	Serve(ctx context.Context, v buffer.Volume) error
	// Mount shows the volume's top at path, nosuid and nodev, with v.Access. Only
	// the daemon can write path's parent. Another volume's mount there is replaced.
	Mount(ctx context.Context, v buffer.Volume, path string) error
	// Unmount removes path, even if it is in use. A missing path is no error.
	// After ErrUnflushed, path is gone too.
	Unmount(ctx context.Context, path string) error
	// Destroy stops this host's part and lets go of its slices, for the agent to erase.
	// A volume with a manager then gets one more call, on that host, with Manager.Due set.
	Destroy(ctx context.Context, v buffer.Volume) error
	// Plan describes Create, and changes nothing.
	Plan(v buffer.Volume) (*Plan, error)
	// Needs lists what a host must have in order to mount, or to serve as well.
	Needs(serves bool) Needs
}

// Needs is what a backend takes from the system.
type Needs struct {
	Programs []Program
	// FileSystems are named as their kernel modules are.
	FileSystems []string
}

// A Host is what a backend on drives is given to work with.
type Host struct {
	Name string
	// Dir is the backend's own, closed to users, and outlives a reboot.
	Dir string
	// Device returns the path of a slice's block device, which it makes if need be.
	Device func(context.Context, buffer.Slice) (string, error)
	// Network returns how the host is connected now.
	Network func() (Network, error)
	// Execute and Pause are set only to record or replay commands.
	Execute func(context.Context, Command) (string, error)
	Pause   time.Duration
}

// A Network is what a host's file system traffic uses.
type Network struct {
	// Rails holds its rails or, if it lists none, the interface that has its address.
	Rails []buffer.Rail
	// Apply means that LNet is set up, where otherwise it is only checked.
	Apply bool
	// LNet is the Lustre network that the rails are on, such as tcp or o2ib1.
	LNet   string
	Routes []Route
	// RDMA is for BeeGFS.
	RDMA bool
}

// A Route leads to another Lustre network, through the router with the NID Gateway.
type Route struct{ Network, Gateway string }

// An Examiner is a backend that can find faults beyond a lack of its Needs.
type Examiner interface {
	Examine(ctx context.Context, serves bool) []api.Finding
}

// Furnish makes the directories at the top of a new volume. The top and
// buffer.PrivateDir stay the daemon's, so no user can swap what is in them.
func Furnish(top string, owner buffer.User) error {
	daemon := buffer.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	return errors.Join(
		MakeDir(top, daemon, 0o711),
		MakeDir(filepath.Join(top, buffer.PrivateDir), daemon, 0o755),
		MakeDir(filepath.Join(top, buffer.StripedDir), owner, 0o700),
	)
}

// Furnishing is Furnish as commands, for a file system that can hang in the kernel.
func Furnishing(top string, owner buffer.User) []Command {
	install := Program{Name: "install", Package: "coreutils"}
	return []Command{
		install.With("-d", "-m", "711", top),
		install.With("-d", "-m", "755", filepath.Join(top, buffer.PrivateDir)),
		install.With("-d", "-m", "700", "-o", fmt.Sprint(owner.UID), "-g", fmt.Sprint(owner.GID), filepath.Join(top, buffer.StripedDir)),
	}
}

// A WriteThrough backend has a file's writes on its servers once the file is closed, with no unmount.
type WriteThrough interface{ WritesThrough() }

// MakeDir makes a directory, in a parent that only the daemon can write, and
// gives it an owner and a mode.
func MakeDir(path string, owner buffer.User, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := os.Chmod(path, mode); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil // such a daemon serves only its own user
	}
	return os.Chown(path, int(owner.UID), int(owner.GID))
}
