package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// A service is one line of model.Services, whose paths have been judged.
type service struct {
	// begin comes after the stage-in, and finish after the stage-out. Between them, run lasts until ctx ends.
	begin, run, finish func(ctx context.Context) error
}

// services returns those that can run, and the reasons why others cannot.
func (t *task) services() (all []service, failures error) {
	bounds, s := newBounds(t.Job), t.Services
	add := func(source model.Location, destination string, open func(from, to string) service) {
		from, sourceErr := bounds.inBuffer(source)
		to, err := bounds.central(destination, true)
		switch {
		case sourceErr != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", source, sourceErr))
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", destination, cause(err)))
		default:
			all = append(all, open(from, to))
		}
	}
	switch c := s.Checkpoint; {
	case c == nil:
	case t.PossibleLoss != "":
		all = append(all, t.suspended(c.Line))
	default:
		add(c.Source, c.Destination, t.checkpoints)
	}
	for _, j := range s.Journals {
		if t.PossibleLoss != "" {
			all = append(all, t.suspended(j.Line))
		} else {
			add(j.Source, j.Destination, func(from, to string) service { return t.journal(j, from, to) })
		}
	}
	if s.Cache != nil {
		add(model.Location{Path: "."}, s.Cache.Dir, func(_, dir string) service { return t.cache(dir) })
	}
	return all, failures
}

// suspended stands for a service that would put possibly damaged data in the place of good: a
// checkpoint for the next run to start from, or the middle of a log. The controller holds the buffer.
func (t *task) suspended(line int) service {
	return service{
		run: func(ctx context.Context) error {
			t.note(line, fmt.Sprintf("line %d: nothing is saved until the data is accepted: %s", line, t.PossibleLoss))
			<-ctx.Done()
			return context.Cause(ctx)
		},
		finish: func(context.Context) error { return fmt.Errorf("line %d has saved nothing since", line) },
	}
}

// copyAndServe does a copy, with the services' part in it.
func (t *task) copyAndServe(ctx context.Context) (transfer model.Transfer, err error) {
	if t.Objects {
		t.removeUploads()
	}
	transfer, err = t.copy(ctx)
	if !t.Services.Any() || t.RescueTo != "" || err != nil && !t.Out {
		return transfer, err
	}
	all, failures := t.services()
	for _, s := range all {
		part := s.begin
		if t.Out {
			part = s.finish
		}
		failures = errors.Join(failures, part(ctx))
	}
	if failures != nil {
		err = oneLine{errors.Join(err, failures)}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.withServices(transfer), err
}

// removeUploads drops the gateway's parts of unfinished uploads, which are no results.
func (t *task) removeUploads() {
	_ = os.RemoveAll(filepath.Join(t.Roots[""], model.StripedDir, ".sgwtmp")) // what stays is copied
}

// tend returns only with an error. It is started again after one.
func (t *task) tend(ctx context.Context) error {
	all, err := t.services()
	if err != nil {
		return oneLine{err}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range all {
		group.Go(func() error { return s.run(ctx) })
	}
	return group.Wait()
}

// every repeats a pass until ctx ends. A failure is noted, and tried again later.
func (t *task) every(ctx context.Context, line int, pause time.Duration, pass func(context.Context) (note string, _ error)) error {
	const failurePause = 2 * time.Second
	var latest string
	for ctx.Err() == nil {
		began := time.Now()
		note, err := pass(ctx)
		latest = cmp.Or(note, latest)
		if err != nil {
			t.note(line, fmt.Sprintf("line %d: trying again, after: %v", line, oneLine{err}))
			wait.Sleep(ctx, failurePause)
		} else if latest != "" {
			t.note(line, fmt.Sprintf("line %d: %s", line, latest))
		}
		wait.Sleep(ctx, pause-time.Since(began))
	}
	return context.Cause(ctx)
}

func (t *task) note(line int, text string) {
	text = printable(respelling(t.Roots)(text), maxProblemBytes)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.notes == nil {
		t.notes = map[int]string{}
	}
	if t.notes[line] != text {
		t.notes[line] = text
		t.advanced.Store(true)
	}
}

// step is a sign of life, which only a copy that is being waited for must give.
func (t *task) step() {
	if !t.RunServices {
		t.advanced.Store(true)
	}
}

func (t *task) count(files int64, bytes model.Size) {
	t.step()
	if files == 0 && bytes == 0 {
		return
	}
	t.advanced.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.served.Files += files
	t.served.Bytes += bytes
}

// withServices adds their part to a transfer. The caller holds mu.
func (t *task) withServices(all model.Transfer) model.Transfer {
	all.Files, all.Bytes = all.Files+t.served.Files, all.Bytes+t.served.Bytes
	all.Conflicts, all.ConflictCount = slices.Concat(all.Conflicts, t.served.Conflicts), all.ConflictCount+t.served.ConflictCount
	all.Warnings, all.WarningCount = slices.Concat(all.Warnings, t.served.Warnings), all.WarningCount+t.served.WarningCount
	all.FoundFiles, all.FoundBytes = all.FoundFiles+t.served.Files, all.FoundBytes+t.served.Bytes
	all.Failures, all.FailureCount = slices.Concat(all.Failures, t.served.Failures), all.FailureCount+t.served.FailureCount
	all.Skipped, all.SkippedCount = slices.Concat(all.Skipped, t.served.Skipped), all.SkippedCount+t.served.SkippedCount
	for _, line := range slices.Sorted(maps.Keys(t.notes)) {
		all.Notes = append(all.Notes, t.notes[line])
	}
	return all
}

// serviceOptions returns those of one copy by a service.
func (t *task) serviceOptions() mover.Options {
	var last model.Transfer
	return mover.Options{StallLimit: t.StallLimit, Verify: t.Verify, Rate: t.rate.Load, View: t.view(), Progress: func(now model.Transfer) {
		t.count(now.Files-last.Files, now.Bytes-last.Bytes)
		last = now
	}}
}
