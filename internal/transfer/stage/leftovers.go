package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// countingLimit bounds the time that listing the leftovers adds to a stage-out. The walk
// goes on beyond it only to find out whether the buffer must be held.
const countingLimit = 3 * time.Second

var errEnough = errors.New("enough is known")

// An inventory finds what a job wrote in its own buffer that nothing has saved.
type inventory struct {
	*task
	// mark is when the stage-in ended, by the buffer's clock.
	mark time.Time
	// anyPlanned means that the stage_out lines named something to copy.
	anyPlanned bool
	// saved holds the sources of the stage_out lines, and what the services have saved.
	saved map[string]bool
	// servicesSaved means that a service has saved something, which the job may have removed since.
	servicesSaved bool
	// followed holds what the services say needs no saving.
	followed map[string]bool
	// copied says until when what lies under a path is known to be on central storage too.
	copied map[string]time.Time
	found  model.Leftovers
	inputs inputs
}

// takeInventory follows a stage-out that succeeded. It fails if the job's lines saved nothing of what the job wrote.
func (t *task) takeInventory(ctx context.Context, out *protocol.StageOut, planned []mover.Item, transfer *model.Transfer) error {
	top, err := filepath.EvalSymlinks(t.Roots[""]) // unlike t.tops, this says why a volume is missing
	if err != nil {
		return err
	}
	inv := t.newInventory(filepath.Join(top, model.StripedDir), out, planned)
	mustSave := len(out.Stages) > 0 || t.savingService() != nil
	savedNothing := sync.OnceValue(func() bool {
		return mustSave && !inv.servicesSaved && !inv.savedAny(ctx, top, *transfer)
	})
	deadline := time.Now().Add(countingLimit)
	for _, tree := range []string{filepath.Join(top, model.StripedDir), filepath.Join(top, model.PrivateDir)} {
		err = t.walkPaths(ctx, unix.AT_FDCWD, tree, tree, func(_ int, _, path string, st *unix.Stat_t, err error) error {
			if time.Now().After(deadline) && (inv.found.Files > 0 || !savedNothing()) {
				return errEnough
			}
			return inv.visit(path, st, err)
		})
		if err != nil {
			break
		}
	}
	inv.found.Partial = err != nil
	transfer.Leftovers = inv.found
	transfer.ReadOnlyInputs = inv.inputs.readOnly()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case inv.found.Files > 0 && savedNothing():
		return fmt.Errorf("the job wrote %s, such as %s, and its %s none of it; dacctl rescue saves the whole buffer",
			inv.found, inv.found.Largest[0].Path, t.savingLines(out.Stages))
	}
	return nil
}

// accountFor adds a path to a set. It may be a link, and then what it leads to is accounted for too.
func accountFor(set map[string]bool, path string) {
	directory, _ := filepath.EvalSymlinks(filepath.Dir(path))
	set[filepath.Join(directory, filepath.Base(path))] = true
	if target, err := filepath.EvalSymlinks(path); err == nil {
		set[target] = true
	}
}

func (t *task) newInventory(striped string, out *protocol.StageOut, planned []mover.Item) *inventory {
	inv := &inventory{
		task: t, mark: out.Mark, anyPlanned: len(planned) > 0, inputs: watchInputs(striped, out.Inputs),
		saved: map[string]bool{}, followed: map[string]bool{}, copied: map[string]time.Time{},
	}
	for _, item := range planned {
		t.advanced.Store(true)
		accountFor(inv.saved, filepath.Clean(item.Source))
	}
	inv.addServices()
	for _, c := range out.Copied {
		if path := filepath.Join(striped, c.Path); c.Until.After(inv.copied[path]) {
			inv.copied[path] = c.Until
		}
	}
	return inv
}

func (inv *inventory) visit(path string, st *unix.Stat_t, err error) error {
	if err == nil {
		inv.inputs.see(path, st, inv.saved[path] || !time.Unix(st.Ctim.Unix()).Before(inv.mark))
	}
	switch {
	case inv.saved[path] || inv.followed[path]:
		return fs.SkipDir
	case errors.Is(err, fs.ErrNotExist):
	case err != nil: // what cannot be looked at may be a result
		inv.add(path, 0)
	case inv.written(st) && !inv.copiedSince(path, time.Unix(st.Ctim.Unix())):
		inv.add(path, model.Size(st.Size))
	}
	return nil
}

// written reports whether an entry is a file or link that the job has made or changed.
func (inv *inventory) written(st *unix.Stat_t) bool {
	kind := st.Mode & unix.S_IFMT
	return (kind == unix.S_IFREG || kind == unix.S_IFLNK) && !time.Unix(st.Ctim.Unix()).Before(inv.mark)
}

func (inv *inventory) copiedSince(path string, changed time.Time) bool {
	for ; len(inv.copied) > 0 && path != "/"; path = filepath.Dir(path) {
		if inv.copied[path].After(changed) {
			return true
		}
	}
	return false
}

func (inv *inventory) add(path string, size model.Size) {
	l := &inv.found
	l.Files++
	l.Bytes += size
	at, _ := slices.BinarySearchFunc(l.Largest, size, func(have model.Leftover, size model.Size) int {
		return cmp.Or(cmp.Compare(size, have.Bytes), -1) // it goes after those of its own size
	})
	if at < model.MaxLeftovers {
		l.Largest = slices.Insert(l.Largest[:min(len(l.Largest), model.MaxLeftovers-1)], at, model.Leftover{Path: path, Bytes: size})
	}
}

// savedAny reports whether the lines saved anything that the job wrote. Copying only its input back does not count.
func (inv *inventory) savedAny(ctx context.Context, top string, transfer model.Transfer) bool {
	for source := range inv.saved {
		if !files.Within(source, top) {
			// The mark says nothing about another file system's times, so whatever came from a persistent buffer counts.
			if _, err := os.Lstat(source); err == nil && (transfer.Files > inv.emptyArchives.Load() || !inv.anyPlanned) {
				return true
			}
			continue
		}
		err := inv.walk(ctx, unix.AT_FDCWD, source, func(_ int, _ string, st *unix.Stat_t, err error) error {
			if err == nil && inv.written(st) {
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			return true
		}
	}
	return false
}
