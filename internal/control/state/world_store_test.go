package state_test

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// tables are the stored records. A record in them is replaced, never changed.
type tables struct {
	buffers map[model.ID]*model.Buffer
	hosts   map[string]*model.Host
	drives  map[model.DriveID]*model.Drive
	events  []model.Event
}

func (t tables) clone() tables {
	return tables{maps.Clone(t.buffers), maps.Clone(t.hosts), maps.Clone(t.drives), slices.Clone(t.events)}
}

// A memoryStore makes a commit's writes one at a time, so that a crash can come between any two.
type memoryStore struct {
	tables
	// writing is the commit that has yet to be answered. It stays so while the store is paused.
	writing *state.Commit
	paused  bool
	// writes counts those that were made. The controller crashes when it reaches crashAt, unless that is zero.
	writes, crashAt int
	// writesToStart is how many of them made the cluster.
	writesToStart int

	backup      tables
	backupTaken time.Time
}

func newMemoryStore() *memoryStore {
	return &memoryStore{tables: tables{
		buffers: map[model.ID]*model.Buffer{}, hosts: map[string]*model.Host{}, drives: map[model.DriveID]*model.Drive{},
	}}
}

func (s *memoryStore) load() state.Stored {
	stored := state.Stored{Buffers: cloneAll(s.buffers), Hosts: cloneAll(s.hosts), Drives: cloneAll(s.drives)}
	if len(s.events) > 0 {
		stored.LastEvent = s.events[len(s.events)-1].Number
	}
	return stored
}

func cloneAll[Key cmp.Ordered, Record any](table map[Key]*Record) (all []*Record) {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		all = append(all, model.Clone(table[key]))
	}
	return all
}

// unreleased returns the buffers that are not in history, oldest first.
func (s *memoryStore) unreleased() (all []*model.Buffer) {
	for _, b := range s.buffers {
		if b.Phase != model.Released {
			all = append(all, b)
		}
	}
	slices.SortFunc(all, func(a, b *model.Buffer) int { return cmp.Compare(a.Serial, b.Serial) })
	return all
}

// writesOf returns a commit's writes in their documented order.
func (w *world) writesOf(commit *state.Commit) (writes []func()) {
	s := w.store
	for _, event := range commit.Events {
		writes = append(writes, func() {
			w.checkEvent(event)
			s.events = append(s.events, event)
		})
	}
	for _, id := range commit.Forgotten {
		writes = append(writes, func() {
			w.noteForgotten(s.buffers[id])
			delete(s.buffers, id)
		})
	}
	writes = append(writes, putOrDelete(s.drives, commit.Drives)...)
	for _, b := range commit.Buffers {
		writes = append(writes, func() {
			was := s.buffers[b.ID]
			s.buffers[b.ID] = b
			w.noteStored(was, b)
			w.checkStored(was, b)
		})
	}
	return append(writes, putOrDelete(s.hosts, commit.Hosts)...)
}

func putOrDelete[Key cmp.Ordered, Record any](table, changed map[Key]*Record) (writes []func()) {
	for _, key := range slices.Sorted(maps.Keys(changed)) {
		writes = append(writes, func() {
			table[key] = changed[key]
			if changed[key] == nil {
				delete(table, key)
			}
		})
	}
	return writes
}

// finishCommit stores the commit that is waiting, and reports whether it could.
func (w *world) finishCommit() bool {
	s := w.store
	if s.writing == nil || s.paused {
		return false
	}
	for _, write := range w.writesOf(s.writing) {
		write()
		s.writes++
		if s.writes == s.crashAt {
			w.restart(0)
			return true
		}
	}
	s.writing = nil
	w.handle(state.Committed{})
	return true
}

// crash restarts the controller, once the first few writes of the commit that is waiting have been made.
func (w *world) crash(made int, downtime time.Duration) {
	if commit := w.store.writing; commit != nil {
		writes := w.writesOf(commit)
		for _, write := range writes[:min(made, len(writes))] {
			write()
		}
	}
	w.restart(downtime)
}

func (w *world) takeBackup() {
	w.store.backup = w.store.clone()
	w.store.backupTaken = w.now
}

// restoreBackup does what dacd restore does. No caller waits that long.
func (w *world) restoreBackup() {
	s := w.store
	s.tables = s.backup.clone()
	for _, b := range s.unreleased() {
		b = model.Clone(b)
		s.buffers[b.ID] = b
		if !b.Restore(s.backupTaken) {
			delete(s.buffers, b.ID)
		}
	}
	clear(w.calls)
	w.facts.restored = true
	w.restart(0)
}
