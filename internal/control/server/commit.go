package server

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

func load(ctx context.Context, s *store.Store) (stored state.Stored, err error) {
	if err := s.CheckWhole(ctx); err != nil {
		return stored, err
	}
	stored.Hosts, err = store.Hosts.Load(ctx, s)
	if err != nil {
		return stored, err
	}
	stored.Drives, err = store.Drives.Load(ctx, s)
	if err != nil {
		return stored, err
	}
	stored.LastEvent, err = s.LastEvent(ctx)
	if err != nil {
		return stored, err
	}
	stored.Buffers, err = store.Buffers.Load(ctx, s)
	if err != nil {
		return stored, err
	}
	released, err := store.History.Load(ctx, s)
	stored.Buffers = append(stored.Buffers, released...)
	return stored, err
}

// commitAll stores the core's commits until the controller's life ends.
func (c *Controller) commitAll() {
	views := viewSaver{save: c.SaveView}
	for {
		select {
		case commit := <-c.commits:
			if !c.write(changesOf(commit)) {
				return
			}
			views.update(commit.View)
			c.Handle(state.Committed{})
		case <-views.retry:
			views.update(nil)
		case <-c.life.Done():
			return
		}
	}
}

// changesOf keeps the order that a commit asks for.
func changesOf(commit *state.Commit) []store.Change {
	changes := store.Append(commit.Events)
	for _, id := range commit.Forgotten {
		changes = append(changes, store.History.Delete(string(id)))
	}
	changes = append(changes, putOrDelete(store.Drives, commit.Drives)...)
	for _, b := range commit.Buffers {
		key := string(b.ID)
		if b.Phase == model.Released {
			changes = append(changes, append(store.Buffers.Delete(key), store.History.Put(key, b)...))
		} else {
			changes = append(changes, store.Buffers.Put(key, b))
		}
	}
	return append(changes, putOrDelete(store.Hosts, commit.Hosts)...)
}

func putOrDelete[Key ~string, Record any](table store.Table[Record], records map[Key]*Record) (changes []store.Change) {
	for key, record := range records {
		if record == nil {
			changes = append(changes, table.Delete(string(key)))
		} else {
			changes = append(changes, table.Put(string(key), record))
		}
	}
	return changes
}

// retryPause follows a write that has failed.
const retryPause = 500 * time.Millisecond

// write waits out a store that is down or full, whose Health says so. Meanwhile nothing new is promised or ordered.
func (c *Controller) write(changes []store.Change) (stored bool) {
	for c.store.Commit(c.life, changes) != nil {
		wait.Sleep(c.life, retryPause)
		if c.life.Err() != nil {
			return false
		}
	}
	return true
}

// A viewSaver keeps the copy that answers Slurm while dacd is down. No job waits for one that cannot be saved.
type viewSaver struct {
	save    func(api.View) error
	unsaved *api.View
	// retry is nil unless the last attempt failed.
	retry <-chan time.Time
}

// update takes nil for a view that has not changed.
func (v *viewSaver) update(view *api.View) {
	v.unsaved = cmp.Or(view, v.unsaved)
	if v.unsaved == nil {
		return
	}
	err := v.save(*v.unsaved)
	if err == nil {
		v.unsaved, v.retry = nil, nil
		return
	}
	if v.retry == nil {
		slog.Error("cannot save the copy that answers Slurm while dacd is down; trying again", "error", err)
	}
	v.retry = time.After(retryPause)
}
