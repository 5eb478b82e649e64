package server

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// Released buffers stay on record for a while, within a bound on memory.
const (
	historyAge   = 30 * 24 * time.Hour
	historyCount = 10_000
)

// A batch is the edits that one commit makes durable.
type batch struct {
	changes   []store.Change
	snapshots []snapshot
	events    []model.Event
	view      api.View
	committed chan struct{}
}

type snapshot struct {
	entry  *entry
	record *model.Buffer
	edits  int
}

// Run commits edits until the controller's life ends.
func (c *Controller) Run() {
	if c.Bandwidth > 0 {
		go c.shareBandwidth()
	}
	if c.QueuePeriod > 0 {
		go c.followSlurm()
		go c.followChains()
	}
	for c.edited.Wait(c.life) {
		b := c.takeBatch()
		if !c.write(b.changes) {
			return
		}
		if !reflect.DeepEqual(b.view, c.view) { // only this goroutine sets c.view
			if err := c.SaveView(b.view); err != nil {
				slog.Error("cannot save the copy that answers Slurm while dacd is down", "error", err)
			}
		}
		c.publish(b)
	}
}

// write waits out a store that is down. Meanwhile nothing new is promised or ordered.
func (c *Controller) write(changes []store.Change) bool {
	const limit, pause = 30 * time.Second, 500 * time.Millisecond
	for {
		ctx, cancel := context.WithTimeout(c.life, limit)
		err := c.store.Commit(ctx, changes)
		cancel()
		if err == nil || c.life.Err() != nil {
			return err == nil
		}
		slog.Error("cannot store records; trying again", "error", err)
		wait.Sleep(c.life, pause)
	}
}

func (c *Controller) takeBatch() batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.ledger()
	c.admit(l)
	b := batch{view: c.makeView(l), changes: c.forgetHistory(), committed: c.committed}
	var hosts []store.Change
	for key, change := range c.staged {
		if strings.HasPrefix(key, "host/") {
			hosts = append(hosts, change)
		} else {
			b.changes = append(b.changes, change)
		}
	}
	clear(c.staged)
	c.committed = make(chan struct{})
	for _, e := range c.dirty {
		b.snapshots = append(b.snapshots, snapshot{e, store.Clone(e.work), e.edits})
		c.auditLosses(e)
	}
	clear(c.dirty)
	b.events, c.events = c.events, nil
	b.changes = append(store.Append(b.events), b.changes...) // no deed is stored before its event
	// A crash can cut a large batch short, so space is freed before it is given again.
	slices.SortFunc(b.snapshots, func(x, y snapshot) int {
		return cmp.Or(y.record.Released.Compare(x.record.Released), cmp.Compare(x.record.Serial, y.record.Serial))
	})
	for _, s := range b.snapshots {
		key := string(s.record.ID)
		if s.record.Phase == model.Released {
			b.changes = append(b.changes, append(store.Buffers.Delete(key), store.History.Put(key, s.record)...))
		} else {
			b.changes = append(b.changes, store.Buffers.Put(key, s.record))
		}
	}
	// Buffers are marked as possibly damaged before a server's new boot id is stored. In the other order, a crash would forget the reboot.
	b.changes = append(b.changes, hosts...)
	return b
}

func (c *Controller) forgetHistory() []store.Change {
	var changes []store.Change
	for len(c.history) > historyCount || len(c.history) > 0 && time.Since(c.history[0].work.Released) > cmp.Or(c.History, historyAge) {
		old := c.history[0]
		c.history = c.history[1:]
		delete(c.badDetaches, old)
		name := old.work.Name
		c.named[name] = slices.DeleteFunc(c.named[name], func(e *entry) bool { return e == old })
		if len(c.named[name]) == 0 {
			delete(c.named, name)
		}
		changes = append(changes, store.History.Delete(string(old.work.ID)))
	}
	return changes
}

func (c *Controller) publish(b batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view = b.view
	close(b.committed)
	logEvents(b.events)
	for _, s := range b.snapshots {
		if was := s.entry.saved; was == nil || was.Phase != s.record.Phase {
			slog.Info("buffer "+string(s.record.Phase), "name", s.record.UniqueName(), "uid", s.record.Owner.UID,
				"reason", s.record.Reason)
		}
		c.count(s.entry.saved, s.record)
		c.noteForChains(s.entry.saved, s.record)
		s.entry.saved, s.entry.savedEdits = s.record, s.edits
	}
	for _, s := range b.snapshots {
		e := s.entry
		c.dispatch(e)
		for _, use := range s.record.Uses {
			// Its peers follow its jobs, and its expiry waits for them.
			if used := c.active[use.ID]; used != nil && used.saved != nil {
				c.dispatch(used)
				c.reconcile(used)
			}
		}
		close(e.published)
		e.published = make(chan struct{})
		if s.record.Phase == model.Released {
			c.retire(e)
		}
	}
	if len(c.history) > 0 {
		c.forgetting.Reset(time.Until(c.history[0].work.Released.Add(cmp.Or(c.History, historyAge) + time.Second)))
	}
}

// await returns the stored record once it holds every edit so far and passes the test.
func (c *Controller) await(ctx context.Context, e *entry, test func(*model.Buffer) bool) (*model.Buffer, error) {
	c.mu.Lock()
	edits := e.edits
	for e.savedEdits < edits || !test(e.saved) {
		published := e.published
		c.mu.Unlock()
		select {
		case <-published:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	return e.saved, nil
}

// stage adds a change to the next commit, in place of an earlier one with the same key.
func (c *Controller) stage(key string, change store.Change) {
	c.staged[key] = change
	c.edited.Set()
}

// administer runs change under the lock, and returns its error once what it staged is stored.
func (c *Controller) administer(ctx context.Context, change func() error) error {
	c.mu.Lock()
	err, committed := change(), c.committed
	c.edited.Set()
	c.mu.Unlock()
	select {
	case <-committed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-c.life.Done():
		return api.Unavailable("dacd is stopping")
	}
}
