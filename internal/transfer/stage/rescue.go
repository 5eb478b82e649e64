package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/cache"
	"dataaccelerator/internal/transfer/mover"
)

// addRescue plans a copy of everything in the job's own buffer.
func (p *plan) addRescue(ctx context.Context) {
	top, to := p.task.Roots[""], p.task.RescueTo
	if top == "" {
		p.fail(to, errors.New("the job has no buffer of its own to rescue"))
		return
	}
	p.addLocation(mover.Directory, to, model.Location{Path: "."})
	if p.failureCount > 0 {
		return
	}
	striped, private := filepath.Join(top, model.StripedDir), filepath.Join(top, model.PrivateDir)
	p.makeReadable(ctx, striped)
	p.makeReadable(ctx, private)
	nodes, err := usedPrivateDirectories(top)
	if err != nil {
		p.fail(private, err)
	}
	if p.task.Services.Cache != nil {
		p.addUnsaved(filepath.Join(top, model.CacheDir), to)
	}
	to += "/" + unusedName(striped, model.PrivateDir)
	for _, node := range nodes {
		p.add(mover.Any, to+"/"+node, filepath.Join(private, node))
	}
}

// addUnsaved plans a copy of what a cache has not written back, under the names that the job gave it.
func (p *plan) addUnsaved(slots, to string) {
	all, err := cache.ListUnsaved(slots)
	if err != nil {
		p.fail(slots, err)
	}
	taken := map[string]bool{}
	for _, f := range all {
		if taken[f.Path] {
			f.Path += "." + filepath.Base(f.Slot)
		}
		taken[f.Path] = true
		p.add(mover.File, to+"/"+f.Path, f.Slot)
	}
}

// makeReadable undoes a chmod with which the owner has locked themselves out.
// Whatever it cannot mend, the copy reports.
func (p *plan) makeReadable(ctx context.Context, tree string) {
	_ = p.task.walk(ctx, unix.AT_FDCWD, tree, func(parent int, name string, st *unix.Stat_t, err error) error {
		var needed uint32
		switch st.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			needed = unix.S_IRUSR | unix.S_IXUSR
		case unix.S_IFREG:
			needed = unix.S_IRUSR
		}
		if parent == unix.AT_FDCWD {
			needed = unix.S_IRWXU // the copy takes this mode, and more goes into it
		}
		if err == nil && st.Mode&needed != needed {
			_ = unix.Fchmodat(parent, name, st.Mode&^unix.S_IFMT|needed, 0)
		}
		return nil
	})
}

// unusedName returns name, or name.1 and so on if directory has such an entry.
func unusedName(directory, name string) string {
	candidate := name
	for n := 1; ; n++ {
		if _, err := os.Lstat(filepath.Join(directory, candidate)); err != nil {
			return candidate
		}
		candidate = fmt.Sprintf("%s.%d", name, n)
	}
}
