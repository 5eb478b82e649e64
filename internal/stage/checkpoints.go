package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/checkpoint"
	"dataaccelerator/internal/mover"
)

// checkpointPause is how soon a complete checkpoint is noticed. Other nodes' writes raise no event.
const checkpointPause = 500 * time.Millisecond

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
