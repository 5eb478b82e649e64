package attach

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
)

// The entries of a job's directory in Node.ExtrasDir. All but the first are supervised programs'.
const (
	bufferNote  = "buffer"
	cacheClient = "cache"
	blockHolder = "block"
	gateway     = "gateway"
)

var setpriv = backend.Program{Name: "setpriv", Package: "util-linux"}

// A job is one that has extras on this node.
type job struct {
	Node
	token, dir string
}

func (n Node) job(token string) job { return job{n, token, filepath.Join(n.ExtrasDir, token)} }

func (j job) own(entry string) string    { return filepath.Join(j.dir, entry) }
func (j job) beside(thing string) string { return model.Beside(j.MountRoot, j.token, thing) }
func (j job) inBuffer(name string) string {
	return filepath.Join(model.MountPoint(j.MountRoot, j.token, ""), name)
}

func (n Node) addExtras(ctx context.Context, t protocol.MountTask) error {
	if t.Extras == (protocol.Extras{}) {
		return nil
	}
	j := n.job(t.Token)
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	if _, err := backend.WritePrivate(j.own(bufferNote), string(t.Attachments.Own().ID)); err != nil {
		return err
	}
	user, err := account.OfJob(ctx, t.Owner)
	if err == nil && t.Extras.NodeDevice != nil {
		err = j.addDevices(ctx, t.Attachments.Own().ID, *t.Extras.NodeDevice, user.User)
	}
	if err == nil && t.Extras.Cache != nil {
		err = j.mountCache(ctx, *t.Extras.Cache, user)
	}
	if err == nil && t.Extras.Objects {
		err = j.startGateway(ctx, user)
	}
	return err
}

// removeExtras goes by what it finds, so it needs no order.
func (n Node) removeExtras(ctx context.Context, token string) error {
	j := n.job(token)
	if _, err := os.Stat(j.dir); n.ExtrasDir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(j.stopGateway(ctx), j.unmountCache(ctx), j.removeDevices(ctx)); err != nil {
		return err
	}
	return os.RemoveAll(j.dir)
}

// asUser returns a program that runs as the user, with one capability. That also keeps the user from tracing it.
func asUser(dir string, user account.Account, capability string, command ...string) (supervise.Program, error) {
	groups := []string{fmt.Sprint(user.GID)}
	for _, gid := range user.Groups {
		groups = append(groups, fmt.Sprint(gid))
	}
	path, err := setpriv.Path()
	return supervise.Program{Dir: dir, Path: path, Args: append([]string{
		fmt.Sprint("--reuid=", user.UID), fmt.Sprint("--regid=", user.GID), "--groups=" + strings.Join(groups, ","), "--no-new-privs",
		"--inh-caps=-all,+" + capability, "--ambient-caps=+" + capability,
	}, command...)}, err
}

// detachMount takes away whatever is mounted on a directory, without waiting for its users.
func detachMount(path string) error {
	if err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmount %s: %w", path, err)
	}
	return nil
}
