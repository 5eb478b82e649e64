package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// addRescue plans a copy of everything in the job's own buffer.
func (p *plan) addRescue(ctx context.Context, to string) {
	top := p.task.Roots[""]
	if top == "" {
		p.fail(to, errors.New("the job has no buffer of its own to rescue"))
		return
	}
	p.addStages(ctx, model.Stage{Type: model.Directory, Central: to, Buffer: model.Location{Path: "."}})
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
	p.addRescuedServices(top, to)
	to += "/" + unusedName(striped, model.PrivateDir)
	for _, node := range nodes {
		p.add(mover.Any, to+"/"+node, filepath.Join(private, node))
	}
}

// makeReadable undoes a chmod with which the owner has locked themselves out.
// The copy reports whatever stays unreadable.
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
			needed = unix.S_IRWXU // the destination may get this mode, and the private directories are copied into it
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
