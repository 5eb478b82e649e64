package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/buffer"
)

// Up makes a lab in dir, which must be new or empty, and returns when it takes
// jobs. If that fails, it leaves nothing. Unless owner is 0, the lab goes down
// when the process with that id ends.
func Up(ctx context.Context, dir string, spec Spec, owner int) (*Lab, error) {
	if err := errors.Join(spec.Check(), spec.checkPrograms(systemPath)); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 { // trustedDir refuses the others
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	dir, err := trustedDir(dir)
	if err != nil {
		return nil, err
	}
	l := &Lab{spec, dir}
	lock, err := l.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := l.claim(); err != nil {
		return nil, err
	}
	if err := l.build(ctx, owner); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		} else {
			err = l.explain(err)
		}
		return nil, errors.Join(err, l.remove(context.WithoutCancel(ctx)))
	}
	return l, nil
}

func (l *Lab) claim() error {
	entries, err := os.ReadDir(l.dir)
	switch {
	case err != nil:
		return err
	case exists(l.path(recordName)):
		return fmt.Errorf("%s already holds a lab; remove it with daclab down, or name another directory with --dir", l.dir)
	case len(entries) > 0:
		return fmt.Errorf("%s is not empty; name a new directory with --dir", l.dir)
	}
	return errors.Join(os.Chmod(l.dir, 0o700), l.save())
}

func (l *Lab) build(ctx context.Context, owner int) error {
	if err := l.layOut(); err != nil {
		return err
	}
	if owner != 0 {
		if err := l.tieTo(owner); err != nil {
			return err
		}
	}
	if err := l.boot(ctx, fabric); err != nil {
		return err
	}
	for _, step := range []func(context.Context, host) error{l.boot, l.enrol} {
		group, ctx := errgroup.WithContext(ctx)
		for _, h := range l.hosts() {
			group.Go(func() error { return step(ctx, h) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	if err := l.awaitPool(ctx); err != nil {
		return err
	}
	if err := l.signal(formedSignal, ""); err != nil {
		return err
	}
	return l.awaitSlurm(ctx)
}

// layOut makes the files that hosts boot from.
func (l *Lab) layOut() error {
	dirs := []string{l.path("bin"), l.path("pids"), l.path("central")}
	for _, h := range append(l.hosts(), fabric) {
		dirs = append(dirs, l.hostPath(h, "log"), l.hostPath(h, "drives"), l.hostPath(h, "devices"))
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	for _, h := range l.hosts() {
		for _, name := range l.driveNames(h) {
			image := l.hostPath(h, "drives", name)
			if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, int64(l.DriveSize/buffer.MiB*buffer.MiB))); err != nil {
				return fmt.Errorf("make a sparse file of %s: %w", l.DriveSize, err)
			}
		}
	}
	return errors.Join(
		os.Mkdir(l.path("signals"), 0o700), os.WriteFile(l.path("munge.key"), []byte(rand.Text()+rand.Text()), 0o600),
		l.copyBinaries(), l.makeEtcdKey(), l.layOutCentral())
}

func (l *Lab) signal(name, text string) error {
	return renameio.WriteFile(l.path("signals", name), []byte(text), 0o600, renameio.WithTempDir(l.path("signals")))
}

// enrol takes one host into the cluster, with the commands that an administrator would use.
func (l *Lab) enrol(ctx context.Context, h host) error {
	if h == controller {
		if err := l.issueTokens(ctx); err != nil {
			return err
		}
		return l.furnishCentral(ctx)
	}
	if h.kind == controllerKind {
		if err := l.shareAuthority(ctx, h); err != nil {
			return err
		}
	}
	if err := l.awaitDaemon(ctx, h); err != nil {
		return err
	}
	if err := l.awaitConnection(ctx, h); err != nil || h.kind != serverKind || !l.adopts() {
		return err
	}
	devices, err := l.devices(h)
	if err != nil {
		return err
	}
	_, err = l.run(ctx, controller, append([]string{"dacctl", "drives", "adopt", h.name}, devices[:l.Drives]...)...)
	return err
}

// adopts reports whether the default pool is one of drives.
func (s Spec) adopts() bool {
	a, _ := s.additions() // Check has passed them
	return s.pools(a)[0]["backend"] != "directory"
}

func (l *Lab) issueTokens(ctx context.Context) error {
	if err := l.awaitConnection(ctx, controller); err != nil {
		return err
	}
	for _, h := range l.hosts() {
		if h.kind == controllerKind || h.number > 1 {
			continue
		}
		token, err := l.run(ctx, controller, "dacctl", "token", "--roles", string(memberRoles[h.kind]))
		if err != nil {
			return err
		}
		if err := l.signal(tokenSignal(h.kind), token+"\n"); err != nil {
			return err
		}
	}
	return nil
}

// Summary describes the lab in a line.
func (l *Lab) Summary() string {
	var names []string
	for _, h := range l.hosts() {
		names = append(names, h.name)
	}
	return fmt.Sprintf("hosts %s; %d x %d drives of %s; Slurm's %s plugin", strings.Join(names, " "), l.Servers, l.Drives, l.DriveSize, l.Plugin)
}
