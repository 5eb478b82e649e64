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

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/cache"
	"dataaccelerator/internal/checkpoint"
	"dataaccelerator/internal/journal"
	"dataaccelerator/internal/mover"
	"dataaccelerator/internal/wait"
)

// checkpointPause is how soon a complete checkpoint is noticed. Other nodes' writes raise no event.
const checkpointPause = 500 * time.Millisecond

// A service is one line of buffer.Services, whose paths have been judged.
type service struct {
	// begin comes after the stage-in, and finish after the stage-out. Between them, run lasts until ctx ends.
	begin, run, finish func(ctx context.Context) error
}

// services returns those that can run, and the reasons why others cannot.
func (t *task) services() (all []service, failures error) {
	bounds, s := newBounds(t.Job), t.Services
	add := func(source buffer.Location, destination string, open func(from, to string) service) {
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
	if c := s.Checkpoint; c != nil {
		add(c.Source, c.Destination, t.checkpoints)
	}
	for _, j := range s.Journals {
		add(j.Source, j.Destination, func(from, to string) service { return t.journal(j, from, to) })
	}
	if s.Cache != nil {
		add(buffer.Location{Path: "."}, s.Cache.Dir, func(_, dir string) service { return t.cache(dir) })
	}
	return all, failures
}

// copyAndServe does a copy, with the services' part in it.
func (t *task) copyAndServe(ctx context.Context) (transfer buffer.Transfer, err error) {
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
	_ = os.RemoveAll(filepath.Join(t.Roots[""], buffer.StripedDir, ".sgwtmp")) // what stays is copied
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
	if !t.Tend {
		t.advanced.Store(true)
	}
}

func (t *task) count(files int64, bytes buffer.Size) {
	if t.step(); files == 0 && bytes == 0 {
		return
	}
	t.advanced.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.served.Files += files
	t.served.Bytes += bytes
}

// withServices adds their part to a transfer. The caller holds mu.
func (t *task) withServices(all buffer.Transfer) buffer.Transfer {
	all.Files, all.Bytes, all.Conflicts = all.Files+t.served.Files, all.Bytes+t.served.Bytes, t.served.Conflicts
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
	var last buffer.Transfer
	return mover.Options{StallLimit: t.StallLimit, Verify: t.Verify, Rate: t.rate.Load, Progress: func(now buffer.Transfer) {
		t.count(now.Files-last.Files, now.Bytes-last.Bytes)
		last = now
	}}
}

func (t *task) checkpoints(source, destination string) service {
	c := t.Services.Checkpoint
	copyOne := func(ctx context.Context, from, to string) error {
		options := t.serviceOptions()
		options.Post = t.post()
		_, err := mover.Copy(ctx, []mover.Item{{Source: from, Destination: to}}, options)
		return err
	}
	drain := &checkpoint.Drain{Source: source, Destination: destination, Marker: c.Marker, Keep: c.Keep, Run: t.Run, Copy: copyOne, Step: t.step}
	pass := func(ctx context.Context) (note string, _ error) {
		drained, unfinished, err := drain.Once(ctx)
		if len(unfinished) > 0 {
			note = fmt.Sprintf("checkpoint %s was written after it was marked complete, and waits to be marked again", unfinished[0])
		} else if drained != "" {
			note = fmt.Sprintf("checkpoint %s reached central storage at %s", drained, time.Now().Format(time.DateTime))
		}
		return note, err
	}
	return service{
		begin: func(ctx context.Context) error {
			if err := errors.Join(checkpoint.Prepare(source), os.MkdirAll(destination, 0o777)); err != nil {
				return err
			}
			newest, err := checkpoint.Newest(destination, t.step)
			if err != nil || newest == "" {
				return err
			}
			// A persistent buffer may still have it, or a newer one of that name.
			if _, err := os.Lstat(filepath.Join(source, filepath.Base(newest))); err == nil && c.Source.Persistent != "" {
				return nil
			}
			return copyOne(ctx, newest, filepath.Join(source, filepath.Base(newest)))
		},
		run:    func(ctx context.Context) error { return t.every(ctx, c.Line, checkpointPause, pass) },
		finish: func(ctx context.Context) error { return t.drainLast(ctx, drain) },
	}
}

// drainLast lists the checkpoints that were written after their marks. If there is no other, they hold the buffer.
func (t *task) drainLast(ctx context.Context, d *checkpoint.Drain) error {
	const reason = "it was written after it was marked complete"
	_, unfinished, err := d.Once(ctx)
	if err != nil || len(unfinished) == 0 {
		return err
	}
	t.mu.Lock()
	t.served.Skipped, t.served.SkippedCount = []buffer.Problem{{Path: filepath.Join(d.Source, unfinished[0]), Reason: reason}}, int64(len(unfinished))
	t.mu.Unlock()
	if newest, err := checkpoint.Newest(d.Destination, t.step); err != nil || newest != "" {
		return err
	}
	return fmt.Errorf("no checkpoint is saved, not even %s: %s; dacctl rescue saves it as it is", unfinished[0], reason)
}

func (t *task) journal(j buffer.Journal, source, destination string) service {
	follower := &journal.Follower{
		Source: source, Destination: destination, SpareAfter: t.SpareAfter, Moved: func(bytes int64) { t.count(0, buffer.Size(bytes)) },
	}
	return service{
		begin: func(context.Context) error {
			return errors.Join(os.MkdirAll(source, 0o777), os.MkdirAll(destination, 0o777))
		},
		run: func(ctx context.Context) error {
			// Half of the interval is left for the pass itself.
			return t.every(ctx, j.Line, j.Interval/2, func(ctx context.Context) (string, error) {
				return "the journals are saved up to " + time.Now().Format(time.DateTime), follower.Pass(ctx)
			})
		},
		finish: follower.Pass,
	}
}

func (t *task) cache(dir string) service {
	settings := cache.Settings{
		Cache: *t.Services.Cache, Slots: filepath.Join(t.Roots[""], buffer.CacheDir), Job: t.Run, SpareAfter: t.SpareAfter,
		Options: t.serviceOptions,
		Note:    func(text string) { t.note(0, "cache: "+text) },
	}
	settings.Dir = dir
	return service{
		begin: func(context.Context) error {
			if _, err := os.Stat(dir + "/."); err != nil {
				return fmt.Errorf("pfs=%s: %w", dir, cause(err))
			}
			return nil
		},
		run: func(ctx context.Context) error {
			server, err := cache.Load(settings)
			if err != nil {
				return err
			}
			return server.Serve(ctx, t.Address)
		},
		finish: func(ctx context.Context) error {
			server, err := cache.Load(settings)
			if err != nil {
				return err
			}
			failures, conflicts := server.Finish(ctx)
			t.mu.Lock()
			defer t.mu.Unlock()
			t.served.Failures, t.served.FailureCount = failures[:min(len(failures), buffer.MaxListed)], int64(len(failures))
			if t.served.Conflicts = conflicts[:min(len(conflicts), buffer.MaxListed)]; len(failures) > 0 {
				return fmt.Errorf("%d cached files were not written back; the first is %s: %s", len(failures), failures[0].Path, failures[0].Reason)
			}
			return ctx.Err()
		},
	}
}
