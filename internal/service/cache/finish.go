package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
)

// A Result lists what went wrong in the whole life of a cache.
type Result struct {
	Failures, Conflicts, Warnings []model.Problem
}

// Finish writes back all that was written, once the job has ended. Its error wraps the causes of the failures.
func (s *Server) Finish(ctx context.Context) (Result, error) {
	s.mu.Lock()
	active := slices.SortedFunc(maps.Keys(s.active), func(a, b *file) int { return cmp.Compare(a.Slot, b.Slot) })
	for _, f := range active {
		f.writers, f.mappers = 0, 0
	}
	s.mu.Unlock()
	var mu sync.Mutex
	var failed notSaved
	fail := func(path string, err error) {
		mu.Lock()
		defer mu.Unlock()
		failed.problems = append(failed.problems, model.Problem{Path: path, Reason: err.Error()})
		failed.causes = append(failed.causes, err)
	}
	var saves errgroup.Group
	saves.SetLimit(savesAtOnce)
	for _, f := range active {
		saves.Go(func() error {
			path := s.central(f.name())
			if err := s.saveLast(ctx, f); err != nil {
				fail(path, err)
			}
			return nil
		})
	}
	// Names went straight to the directory, but a local file system may not have flushed them.
	if err := errors.Join(saves.Wait(), files.FlushAll(s.Dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
		fail(s.Dir, err)
	}
	result := Result{Failures: failed.problems}
	result.Conflicts, result.Warnings = s.log.problems()
	if len(failed.problems) > 0 {
		return result, failed
	}
	return result, nil
}

// saveLast saves again if a write reached the slot late, during the write-back.
func (s *Server) saveLast(ctx context.Context, f *file) error {
	for range urgentAttempts {
		if err := s.saveNow(ctx, f); err != nil {
			return err
		}
		s.mu.Lock()
		dirty := f.Dirty
		s.mu.Unlock()
		if !dirty {
			return nil
		}
	}
	return errOutdated
}

type notSaved struct {
	problems []model.Problem
	causes   []error
}

func (e notSaved) Error() string {
	first := e.problems[0]
	return fmt.Sprintf("%d cached files were not written back; the first is %s: %s", len(e.problems), first.Path, first.Reason)
}

func (e notSaved) Unwrap() []error { return e.causes }
