package moosefs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"dataaccelerator/internal/backend"

	"github.com/google/renameio/v2"
)

// A program is something that this backend runs, and Debian's package for it.
type program struct{ name, debianPackage string }

var (
	mkfs           = program{"mkfs.xfs", "xfsprogs"}
	mfsmaster      = program{"mfsmaster", "moosefs-master"}
	mfschunkserver = program{"mfschunkserver", "moosefs-chunkserver"}
	mfsmount       = program{"mfsmount", "moosefs-client"}
)

// Needs lists what the host must have.
func (*Backend) Needs(serves bool) backend.Needs {
	needs, programs := backend.Needs{FileSystems: []string{"fuse"}}, []program{mfsmount}
	if serves {
		needs.FileSystems, programs = append(needs.FileSystems, "xfs"), append(programs, mkfs, mfsmaster, mfschunkserver)
	}
	for _, p := range programs {
		needs.Programs = append(needs.Programs, backend.Program{Name: p.name, Package: p.debianPackage})
	}
	return needs
}

func (p program) path() (string, error) {
	path, err := exec.LookPath(p.name)
	if err != nil {
		return "", fmt.Errorf("%w; install the package %s", err, p.debianPackage)
	}
	return path, nil
}

func (p program) run(ctx context.Context, args ...string) error {
	path, err := p.path()
	if err != nil {
		return err
	}
	// It must not outlive dacd, and Pdeathsig follows the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", p.name, err, bytes.TrimSpace(output))
	}
	return nil
}

// writePrivate replaces a file that only root may read, unless it has the text already.
func writePrivate(path, text string) (replaced bool, err error) {
	old, err := os.ReadFile(path)
	if string(old) == text {
		return false, nil
	}
	return err == nil, renameio.WriteFile(path, []byte(text), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
