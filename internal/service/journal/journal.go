// Package journal appends to files on central storage what a job appends to them in its buffer.
// It runs as the job's user, and stores nothing: after a restart, comparing a copy with its source shows how far it has come.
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
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/transfer/mover"
)

const (
	// MaxFiles keeps a scan short, since writes on other nodes show only by looking.
	MaxFiles    = 100_000
	filesAtOnce = 16
	namedErrors = 5
	// finishAttempts is for another job that takes the same names at the same moment.
	finishAttempts = 3
)

// A Follower keeps the files under Destination prefixes of those under Source.
type Follower struct {
	Source, Destination string
	// Job is the id that goes into the name of a conflicting copy.
	Job string
	// View reads symbolic links as the job does.
	View mover.View
	// SpareAfter, unless zero, protects a later run's files.
	SpareAfter time.Time
	// Moved is told of the bytes of each append, and of zero for other work.
	Moved func(bytes int64)
	// Warn and Conflict, if set, are told what the job's owner should know, from several goroutines.
	// They may be told the same thing again.
	Warn, Conflict func(path, reason string)

	// files, directories and links hold what the last pass saw, by name.
	files       map[string]*file
	directories map[string]entry
	links       map[string]link
	passes      int
	// held counts the files that are kept open.
	held atomic.Int64
	// owner is who owns the files that it makes, once that has been asked.
	owner atomic.Pointer[uint32]

	mu sync.Mutex
	// made holds the directories that this Follower has made, with the rights that their sources had then.
	made map[string]*mover.Rights
}

func (f *Follower) warn(path, reason string) {
	if f.Warn != nil {
		f.Warn(path, reason)
	}
}

func (f *Follower) copyOf(name string) string { return filepath.Join(f.Destination, name) }

// Pass saves all that has been appended so far. One bad file does not stop the rest.
func (f *Follower) Pass(ctx context.Context) error {
	f.passes++
	found, err := f.scan()
	if err != nil {
		return err
	}
	errs := append(found.unreadable, f.followNames(ctx, found)...)
	errs = append(errs, each(slices.Collect(maps.Values(f.files)), func(j *file) error { return f.catchUp(ctx, j) })...)
	errs = append(errs, f.mirrorLinks(found.links)...)
	return errors.Join(summary(errs), ctx.Err())
}

// Close saves what only this Follower can: the last bytes of removed files, and the names of renamed ones.
func (f *Follower) Close(ctx context.Context) error {
	defer func() {
		for _, j := range f.files {
			f.release(j)
		}
		f.files, f.links = nil, nil
	}()
	if len(f.files) == 0 {
		return nil
	}
	found, err := f.scan()
	if err != nil {
		return err
	}
	return summary(f.followNames(ctx, found))
}

// Finish follows the job's end. It compares every byte, and succeeds only if each file has a true copy.
func (f *Follower) Finish(ctx context.Context) (err error) {
	if err := f.Close(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close(ctx)) }()
	for attempt := 1; ; attempt++ {
		if err := f.Pass(ctx); err != nil {
			return err
		}
		disturbed, err := f.confirm()
		if err != nil {
			return err
		} else if disturbed == nil {
			break
		} else if attempt == finishAttempts {
			return fmt.Errorf("journal %s: something keeps changing it or its copy; stop that, then try again", disturbed.name)
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(f.directories)) { // the empty ones are left
		errs = append(errs, f.makeDirectory(name))
	}
	return summary(errs)
}

// confirm returns a file whose copy is not, or is no longer, all that it should be.
func (f *Follower) confirm() (disturbed *file, _ error) {
	copies := map[inode]*file{}
	for _, j := range f.files {
		if j.left != nil && links(j.left) == 1 {
			copies[inodeOf(j.left)] = j
		}
	}
	for _, j := range f.files {
		f.Moved(0)
		named, err := os.Lstat(f.copyOf(j.name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if err == nil {
			if other := copies[inodeOf(named)]; other != nil && other != j && other.copy != f.copyOf(j.name) {
				return nil, fmt.Errorf("%s takes the journals %s and %s for one name; rename one of them", f.Destination, j.name, other.name)
			}
		}
		if j.seen == nil || !j.undisturbed() {
			j.seen = nil
			disturbed = j
		}
	}
	return disturbed, nil
}

func each(files []*file, do func(*file) error) []error {
	errs := make([]error, len(files))
	var group errgroup.Group
	group.SetLimit(filesAtOnce)
	for i, j := range files {
		group.Go(func() error {
			if err := do(j); err != nil {
				errs[i] = fmt.Errorf("journal %s: %w", j.name, err)
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return errs
}

// summary names the first few errors, and is an outage if any of them is.
func summary(errs []error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) <= namedErrors {
		return errors.Join(errs...)
	}
	more := fmt.Errorf("and %d more", len(errs)-namedErrors)
	if slices.ContainsFunc(errs, outage.Is) {
		more = outage.Wrap(more)
	}
	return errors.Join(append(errs[:namedErrors], more)...)
}
