// Package daemons is shared by the backends whose servers are supervised programs on XFS slices.
package daemons

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/host/supervise"
)

// SlicePrefix begins the name of a slice's mount point in its volume's directory.
const SlicePrefix = "slice-"

// Configure writes a settings file in a daemon's directory. If that changes it, as when
// a server has a new address, the daemon is stopped so that it starts afresh.
func Configure(ctx context.Context, path, settings string) error {
	changed, err := backend.WritePrivate(path, settings)
	if changed && err == nil {
		err = supervise.Stop(ctx, filepath.Dir(path))
	}
	return err
}

// TakeDown kills the daemons in a volume's directory, whose names begin with
// one of the prefixes, and then releases its slices. One failure does not stop the rest.
func TakeDown(ctx context.Context, dir string, prefixes ...string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var errs []error
	for _, e := range entries {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(e.Name(), prefix) }) {
			errs = append(errs, supervise.Stop(ctx, filepath.Join(dir, e.Name())))
		}
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), SlicePrefix) {
			errs = append(errs, xfs.Release(ctx, filepath.Join(dir, e.Name())))
		}
	}
	return errors.Join(errs...)
}
