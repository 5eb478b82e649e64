package lustre

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

func clientMount(source, path string) backend.Command {
	return backend.Mount.With("-t", "lustre", "-o", "nosuid,nodev,flock,user_xattr", source, path)
}

// Mount mounts the volume. Lustre has no key, and cannot make a guest act as the owner.
func (b *Backend) Mount(ctx context.Context, v protocol.Volume, path string) error {
	if v.Access == model.GuestRead || v.Access == model.GuestWrite {
		return errors.New("a Lustre buffer cannot be shared with another user")
	}
	if err := backend.CheckKernel(); err != nil {
		return err
	}
	from, err := source(v)
	if err != nil {
		return err
	}
	path, err = backend.Resolve(path)
	if err != nil {
		return err
	}
	if err := b.connect(ctx, false); err != nil {
		return err
	}
	return b.host.Holding(ctx, path, func(sh backend.Shell) error {
		if err := b.mount(ctx, sh, v.Label, from, path); err != nil || !v.WasSpare {
			return err
		}
		// Later clients find it given away, and leave it as its owner has set it.
		return sh.Do(ctx, chown.With("--no-dereference", "--from=+0:+0", fmt.Sprintf("+%d:+%d", v.Owner.UID, v.Owner.GID), filepath.Join(path, model.StripedDir)))
	})
}

func (b *Backend) mount(ctx context.Context, sh backend.Shell, label, from, path string) error {
	mounted, err := sh.Source(ctx, path)
	if err != nil || labelOf(mounted) == label {
		return err
	}
	if mounted != "" {
		if err := b.detach(ctx, path, mounted); err != nil && !errors.Is(err, backend.ErrUnflushed) {
			return err
		}
	}
	if err := backend.MakeMountPoint(path); err != nil {
		return err
	}
	return sh.Poll(ctx, managerLimit, func(ctx context.Context) error { return explainClientMount(sh.Do(ctx, clientMount(from, path))) })
}

// managerLimit outlasts a restart of the MGS.
const managerLimit = 10 * time.Minute

// explainClientMount also says whether to try again.
func explainClientMount(err error) error {
	switch backend.ExitStatus(err) {
	case 2:
		return wait.Final(fmt.Errorf("the MGS does not know this buffer; has it been erased? %w", err))
	case 5, 108, 110:
		return fmt.Errorf("the MGS does not answer; check LNet with dacctl doctor: %w", err)
	}
	return wait.Final(err)
}

func labelOf(source string) string {
	_, label, _ := strings.Cut(source, ":/")
	return label
}

// Unmount delivers the client's writes, and then detaches it.
func (b *Backend) Unmount(ctx context.Context, path string) error {
	return b.host.Unmount(ctx, path, func(path, mounted string) error { return b.detach(ctx, path, mounted) })
}

func (b *Backend) detach(ctx context.Context, path, mounted string) error {
	unflushed := b.host.Flush(ctx, path)
	if unflushed != nil && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err() // the flush was only interrupted, and the controller repeats the task
	}
	var flags []string
	// Without force, a client whose servers are gone stays until they return. That is right while it holds data.
	if unflushed != nil && b.isClean(ctx, labelOf(mounted)) {
		flags = append(flags, "--force")
	}
	if err := b.host.Detach(ctx, path, flags...); err != nil {
		return err
	}
	return unflushed
}

func (b *Backend) isClean(ctx context.Context, label string) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	output, err := b.host.Shell().Ask(ctx, lctl.With("get_param", "-n", "osc."+label+"-*.cur_dirty_bytes"))
	return err == nil && strings.Trim(output, "0\n") == ""
}

// deactivateClients fails the calls of this host's clients of a volume that is being erased.
// A copy's detached client may still be shutting down, and would wait for the servers for ever.
func deactivateClients(label string) {
	if !isLabel(label) {
		return
	}
	for _, kind := range []string{"osc", "mdc"} {
		switches, _ := filepath.Glob(fmt.Sprintf("/sys/fs/lustre/%s/%s-*/active", kind, label)) // the pattern is sound
		for _, path := range switches {
			_ = os.WriteFile(path, []byte("0"), 0) // it may just have ended
		}
	}
}
