package beegfs

import (
	"context"
	"fmt"
	"strings"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/xfs"
)

const installDir = "/opt/beegfs/sbin"

var (
	mgmtd   = backend.Program{Name: "beegfs-mgmtd", Package: "beegfs-mgmtd", Dir: installDir}
	meta    = backend.Program{Name: "beegfs-meta", Package: "beegfs-meta", Dir: installDir}
	storage = backend.Program{Name: "beegfs-storage", Package: "beegfs-storage", Dir: installDir}
	tool7   = backend.Program{Name: "beegfs-ctl", Package: "beegfs-utils", Dir: installDir}
	tool8   = backend.Program{Name: "beegfs", Package: "beegfs-tools", Dir: installDir}

	modinfo = backend.Program{Name: "modinfo", Package: "kmod"}
	stat    = backend.Program{Name: "stat", Package: "coreutils"}
	touch   = backend.Program{Name: "touch", Package: "coreutils"}
	rm      = backend.Program{Name: "rm", Package: "coreutils"}
)

// Needs lists what the host must have.
func (*Backend) Needs(serves bool) backend.Needs {
	if !serves {
		return backend.Needs{FileSystems: []string{Name}}
	}
	tool := tool7
	if _, err := tool8.Path(); err == nil {
		tool = tool8
	}
	return backend.Needs{FileSystems: []string{Name, "xfs"}, Programs: []backend.Program{xfs.Mkfs, mgmtd, meta, storage, tool}}
}

// majorVersion asks the client module, which servers need too.
func majorVersion(ctx context.Context, sh backend.Shell) (int, error) {
	output, err := sh.Ask(ctx, modinfo.With("--field", "version", Name))
	if err != nil {
		return 0, fmt.Errorf("the running kernel has no beegfs module; install beegfs-client, and build it: %w", err)
	}
	var major, minor int
	version := strings.TrimSpace(output)
	_, err = fmt.Sscanf(version, "%d.%d", &major, &minor)
	supported := major == 8 || major == 7 && minor >= 4
	if err != nil || !supported {
		return 0, fmt.Errorf("the beegfs module has version %q; install 7.4 or 8", version)
	}
	return major, nil
}
