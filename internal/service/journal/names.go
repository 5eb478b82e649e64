package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"dataaccelerator/internal/base/files"
)

// followNames does to the copies what the job has done to the files' names, so that their bytes need not move again.
func (f *Follower) followNames(ctx context.Context, found listing) []error {
	f.directories = found.directories
	errs := f.followDirectoryRights()

	// A file that keeps its name is not renamed, whatever other names it gains.
	displaced := map[inode][]*file{}
	now := make(map[string]*file, len(found.files))
	for name, j := range f.files {
		if e, ok := found.files[name]; ok && e.inode == j.inode {
			j.entry = e
			now[name] = j
		} else {
			displaced[j.inode] = append(displaced[j.inode], j)
		}
	}
	moving, targets := map[string]*file{}, map[*file]string{}
	for name, e := range found.files {
		if known := displaced[e.inode]; now[name] == nil && len(known) > 0 && known[0].isAt(e.path) {
			j := known[0]
			displaced[e.inode] = known[1:]
			j.entry = e
			moving[j.name] = j
			targets[j] = name
			now[name] = j
		}
	}
	removed := slices.Concat(slices.Collect(maps.Values(displaced))...)
	errs = append(errs, each(removed, func(j *file) error { return f.drainRemoved(ctx, j) })...)

	var move func(j *file)
	move = func(j *file) {
		delete(moving, j.name)
		if inTheWay := moving[targets[j]]; inTheWay != nil {
			move(inTheWay)
		}
		if err := f.rename(j, targets[j]); err != nil {
			errs = append(errs, fmt.Errorf("journal %s: %w", j.name, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(moving)) {
		if j := moving[name]; j != nil {
			move(j)
		}
	}

	for name, e := range found.files {
		if now[name] != nil {
			continue
		}
		now[name] = &file{entry: e, name: name}
		if old := f.files[name]; old != nil && targets[old] == "" && old.undisturbed() {
			now[name].progress = old.progress // so that it knows the old file's copy for ours
		}
	}
	f.files = now
	return errs
}

// rename moves a copy that is as we left it to a name that is ours to take. Otherwise the file is copied anew.
func (f *Follower) rename(j *file, name string) error {
	before := j.progress
	movable := j.undisturbed() && !j.readOnly
	j.name = name
	j.progress, j.seen = progress{}, nil
	source, err := os.Stat(j.path)
	if !movable || err != nil {
		return nil
	}
	if err := f.makeDirectory(filepath.Dir(name)); err != nil {
		return err
	}
	to := f.copyOf(name)
	if there, err := os.Lstat(to); err == nil {
		if theirs, err := f.mustKeepName(there, source); theirs || err != nil {
			return err
		}
		if _, err := setAside(to); err != nil {
			return err
		}
	}
	if err := files.RenameNew(before.copy, to); err != nil {
		return err
	}
	before.copy = to
	before.left, err = os.Lstat(to)
	if err != nil {
		return err
	}
	j.progress = before
	return files.FlushDirIfAble(filepath.Dir(to))
}

// mustKeepName reports whether what has a journal's name must keep it. A copy carries its source's time,
// so neither our own nor an earlier run's is newer than the source's last change.
func (f *Follower) mustKeepName(there, source fs.FileInfo) (bool, error) {
	isNewer := there.ModTime().After(changeTime(source))
	isLaterRuns := !f.SpareAfter.IsZero() && there.ModTime().After(f.SpareAfter)
	if there.IsDir() || isNewer || isLaterRuns {
		return true, nil
	}
	owned, err := f.owns(there)
	return !owned, err
}

// owns reports whether a file is the user's. Some file systems give every file one owner, so it may make one to see.
func (f *Follower) owns(there fs.FileInfo) (bool, error) {
	if statOf(there).Uid == uint32(os.Geteuid()) {
		return true, nil
	}
	if f.owner.Load() == nil { // several files may ask at once, and none waits for another's probe
		probe, err := os.CreateTemp(f.Destination, temporaryPrefix)
		if errors.Is(err, fs.ErrPermission) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		made, err := probe.Stat()
		if err := errors.Join(err, probe.Close(), os.Remove(probe.Name())); err != nil {
			return false, err
		}
		f.owner.Store(&statOf(made).Uid)
	}
	return statOf(there).Uid == *f.owner.Load(), nil
}

// temporaryPrefix begins as the mover's temporary names do, so that other copies pass it over.
const temporaryPrefix = ".dacpart-journal-"

// conflictPath returns where a journal goes whose own name is somebody else's.
func (f *Follower) conflictPath(name string) string {
	return filepath.Join(f.Destination, filepath.Dir(name), files.Suffixed(filepath.Base(name), files.ConflictInfix+f.Job, 1))
}

func (f *Follower) reportPlace(name, path string) {
	if f.Conflict != nil && path != f.copyOf(name) {
		f.Conflict(f.copyOf(name), "something else writes or owns it, so the job's version is "+path)
	}
}

// setAside frees a name, and keeps what had it as NAME.~1~ or the next number that is free.
func setAside(path string) (aside string, _ error) {
	for n := 1; ; n++ {
		aside = filepath.Join(filepath.Dir(path), files.Suffixed(filepath.Base(path), fmt.Sprintf(".~%d~", n), 1))
		if err := files.RenameNew(path, aside); !errors.Is(err, fs.ErrExist) {
			return aside, err
		}
	}
}
