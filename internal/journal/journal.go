// Package journal appends to files on central storage what a job appends to them in its buffer.
// It runs as the job's user, and stores nothing: a copy's own size says how far it has come.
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
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// MaxFiles keeps a scan short, since writes on other nodes show only by looking.
	MaxFiles    = 100_000
	filesAtOnce = 16
)

// A Follower keeps the files under Destination prefixes of those under Source.
type Follower struct {
	Source, Destination string
	// SpareAfter, unless zero, protects a later run's files.
	SpareAfter time.Time
	// Moved is told of the bytes of each append, and of zero for other work.
	Moved func(bytes int64)

	// files holds those that were seen in the last pass, by inode.
	files map[uint64]*file
}

// Pass saves all that has been appended so far. One bad file does not stop the rest.
func (f *Follower) Pass(ctx context.Context) error {
	found, scanErr := f.scan()
	if found == nil {
		return scanErr
	}
	errs := []error{scanErr, f.followRenames(found)}
	var mu sync.Mutex
	var appends errgroup.Group
	appends.SetLimit(filesAtOnce)
	for _, j := range f.files {
		appends.Go(func() error {
			if err := f.catchUp(ctx, j); err != nil {
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, fmt.Errorf("journal %s: %w", j.name, err))
			}
			return nil
		})
	}
	return errors.Join(appends.Wait(), errors.Join(errs[:min(len(errs), 7)]...), ctx.Err())
}

// scan returns each regular file's name by inode. Of several names it takes the one that it knows.
func (f *Follower) scan() (map[uint64]string, error) {
	found := map[uint64]string{}
	var unreadable error
	err := filepath.WalkDir(f.Source+"/", func(path string, e fs.DirEntry, err error) error {
		f.Moved(0)
		var info fs.FileInfo
		if err == nil && e.Type().IsRegular() {
			info, err = e.Info()
		}
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			unreadable = err
		case info != nil && len(found) == MaxFiles:
			return fmt.Errorf("%s has more than %d files; name a directory with only the journals", f.Source, MaxFiles)
		case info != nil:
			inode := info.Sys().(*syscall.Stat_t).Ino
			name, _ := filepath.Rel(f.Source, path) // it lies below
			if known := f.files[inode]; found[inode] == "" || known != nil && known.name == name {
				found[inode] = name
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, unreadable
}

// followRenames rotates the copies as the job has rotated the files, so that their bytes need not move again.
func (f *Follower) followRenames(found map[uint64]string) error {
	moving := map[string]*file{}
	targets := map[*file]string{}
	now := make(map[uint64]*file, len(found))
	for inode, name := range found {
		j := f.files[inode]
		if j != nil && j.name != name && j.saved > 0 && f.stillIs(j, name) {
			moving[j.name], targets[j] = j, name
		} else if j == nil || j.name != name {
			j = &file{name: name, inode: inode, saved: unknown}
		}
		now[inode] = j
	}
	f.files = now
	var errs []error
	var move func(j *file)
	move = func(j *file) {
		from, to := j.name, targets[j]
		delete(moving, from)
		if inTheWay := moving[to]; inTheWay != nil {
			move(inTheWay)
		}
		err := errors.Join(f.setAside(to), os.MkdirAll(filepath.Dir(f.copyOf(to)), 0o777))
		if err == nil {
			err = os.Rename(f.copyOf(from), f.copyOf(to))
		}
		if j.name, j.saved = to, unknown; !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(moving)) {
		if j := moving[name]; j != nil {
			move(j)
		}
	}
	return errors.Join(errs...)
}

func (f *Follower) copyOf(name string) string { return filepath.Join(f.Destination, name) }

// setAside frees a name, and keeps what had it as NAME.~1~ or the next number that is free.
func (f *Follower) setAside(name string) error {
	path := f.copyOf(name)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory; move it away", path)
	case !f.SpareAfter.IsZero() && info.ModTime().After(f.SpareAfter):
		return fmt.Errorf("a later run wrote %s, so it is left alone; use `dacctl rescue` to save this run's output elsewhere", path)
	}
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s.~%d~", path, n)
		if _, err := os.Lstat(aside); errors.Is(err, fs.ErrNotExist) {
			return os.Rename(path, aside)
		} else if err != nil {
			return err
		}
	}
}
