package beegfs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

const (
	// answerLimit bounds the wait for the metadata server. A wrong secret looks like silence.
	answerLimit = 90 * time.Second
	// targetsLimit is short, since what lies on the servers that do answer must stay readable.
	targetsLimit = 15 * time.Second
)

func sourceOf(v protocol.Volume) string { return "beegfs-" + string(v.ID) }

func clientMount(v protocol.Volume, dir, path string) backend.Command {
	c := backend.Mount.With("--internal-only", "-t", Name, "-o", "nosuid,nodev,cfgFile="+filepath.Join(dir, "settings"), sourceOf(v), path)
	c.Finish = true
	return c
}

// Mount mounts the volume. The client's directory, with the secret, lasts only until the servers have answered.
func (b *Backend) Mount(ctx context.Context, v protocol.Volume, path string) error {
	if v.Access != model.OwnAccess {
		return errors.New("a BeeGFS buffer cannot be shared with another user")
	}
	path, err := backend.Resolve(path)
	if err := errors.Join(err, backend.CheckOrder(v), backend.CheckKernel()); err != nil {
		return err
	}
	dir := b.host.ClientDir(path)
	return b.host.Holding(ctx, path, func(sh backend.Shell) error {
		mounted, err := sh.Source(ctx, path)
		if err != nil {
			return err
		}
		if _, err := os.Stat(dir); mounted == sourceOf(v) && err != nil {
			return nil
		}
		if mounted != "" && mounted != sourceOf(v) {
			if err := b.detach(ctx, path, true); err != nil && !errors.Is(err, backend.ErrUnflushed) {
				return err
			}
		}
		if mounted != sourceOf(v) {
			err = b.mount(ctx, sh, v, dir, path)
		}
		if err == nil {
			err = b.awaitServers(ctx, path)
			if err != nil {
				err = errors.Join(err, b.detach(ctx, path, false))
			}
		}
		if err != nil {
			return err
		}
		return os.RemoveAll(dir)
	})
}

func (b *Backend) mount(ctx context.Context, sh backend.Shell, v protocol.Volume, dir, path string) error {
	network, err := b.host.Network()
	if err != nil {
		return err
	}
	major, err := majorVersion(ctx, sh)
	if err != nil {
		return err
	}
	if err := errors.Join(sh.Do(ctx, backend.Modprobe.With(Name)), backend.MakeMountPoint(path)); err != nil {
		return err
	}
	for range 3 { // another program may take the port first
		var port int
		port, err = freePort()
		if err != nil {
			return err
		}
		text := clientSettings(v, major, filepath.Join(dir, secretName), port, network.RDMA)
		if err := writeFiles(dir, [2]string{secretName, v.Key}, [2]string{"settings", text}); err != nil {
			return err
		}
		err = sh.Do(ctx, clientMount(v, dir, path))
		if backend.ExitStatus(err) == 0 {
			return err
		}
	}
	return fmt.Errorf("the kernel's log has the cause: %w", err)
}

// freePort finds a UDP port. Each mount needs its own, and must know it beforehand.
func freePort() (int, error) {
	socket, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return 0, err
	}
	return socket.LocalAddr().(*net.UDPAddr).Port, socket.Close()
}

// awaitServers checks that the servers answer. The mount's own check is off, because it needs a helper daemon.
func (b *Backend) awaitServers(ctx context.Context, path string) error {
	sh := b.host.Shell()
	ask := func(limit time.Duration, args ...string) error {
		return sh.Poll(ctx, limit, func(ctx context.Context) error { return sh.Do(ctx, stat.With(args...)) })
	}
	if err := ask(answerLimit, "--format=%F", path); err != nil {
		return fmt.Errorf("the buffer's metadata server does not answer this host; see dacctl doctor: %w", err)
	}
	_ = ask(targetsLimit, "--file-system", "--format=%T", path) // it only gives the client time to learn of the targets
	return nil
}

// Unmount delivers the client's writes, and then detaches it.
func (b *Backend) Unmount(ctx context.Context, path string) error { return b.unmount(ctx, path, true) }

func (b *Backend) unmount(ctx context.Context, path string, flush bool) error {
	return b.host.Unmount(ctx, path, func(path, _ string) error { return b.detach(ctx, path, flush) })
}

func (b *Backend) detach(ctx context.Context, path string, flush bool) (unflushed error) {
	if flush {
		unflushed = b.host.Flush(ctx, path)
		if unflushed != nil && errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err() // the flush was only interrupted, and the controller repeats the task
		}
	}
	if !flush || unflushed != nil {
		stopRetrying(b.host.ClientDir(path))
	}
	if err := errors.Join(b.host.Detach(ctx, path), os.RemoveAll(b.host.ClientDir(path))); err != nil {
		return err
	}
	return unflushed
}

// stopRetrying makes a client's calls fail, since it ignores a forced unmount.
// Only the pages of a mapped file are still tried until connCommRetrySecs has passed.
func stopRetrying(dir string) {
	clients, _ := filepath.Glob("/proc/fs/beegfs/*") // the pattern is sound
	for _, client := range clients {
		if text, _ := os.ReadFile(client + "/config"); strings.Contains(string(text), "cfgFile = "+dir+"/") {
			_ = os.WriteFile(client+"/conn_retries_enabled", []byte("0"), 0) // it may just have ended
		}
	}
}
