package cache

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// Settings describes one job's cache.
type Settings struct {
	// Dir is the central directory that the cache shows.
	Dir      string
	Capacity model.Size
	ReadOnly bool
	// Slots is a directory of the user's in the buffer.
	Slots string
	// Job goes into the names of files that are in conflict.
	Job string
	// SpareAfter, unless zero, protects what a later run has written.
	SpareAfter time.Time
	// PossibleLoss, if set, says why slots may lack some writes. Nothing is then written back.
	PossibleLoss string
	// Options returns those of each copy.
	Options func() mover.Options
	// Note, if set, is given a line that describes the state of the cache, or its last error.
	Note func(string)
	// abandoned means that no write-back will follow.
	abandoned bool
}

// A Server is the one process that opens a cache's central directory, and the one writer of its log.
//
// Any call to central storage may hang, so none is made under a lock that all files share. The central locks, in
// the table locks, are held across such calls, and each covers one thing:
//
//   - A path is held exclusively while it is made, removed, or given to another file, and shared while it or a path
//     below it is used. So a path leads to the same file for as long as it is held, unless somebody outside the job acts.
//   - An inode is held exclusively from before a change to a file's central status until the records show that change
//     (Base, the inode table, the outcome in the log). It is shared from an lstat until its result has been compared
//     with the records. So the job's own change never passes for somebody else's, through whichever link it is seen.
//   - A directory's entries are held exclusively while its time is set or kept and while a name in it is replaced,
//     and shared while it is listed or the job adds or removes a name. Using a file in it does not need them.
//
// Steps whose intents are open at once therefore concern different names and inodes, and are settled in any order.
//
// The order of locks is: a file's filling, the central locks, the log's mu, mu, and the inode table's mu. An operation
// takes all its central locks in one call of lock, and waits for no write-back or fetch while it holds them.
// The log's mu orders the writes to the log, which lies in the buffer. No I/O is done under the last two.
type Server struct {
	Settings
	device uint64
	run    string
	// firstGeneration is random, so that after a restart a node's kernel takes no new slot for one that it knows.
	firstGeneration uint64
	unsaved         wake.Signal

	locks lockTable
	log   *log

	mu      sync.Mutex
	changed sync.Cond
	files   map[uint64]*file
	// active holds the files that are open or dirty, and idle the others, least recently used first.
	active  map[*file]bool
	idle    list.List
	handles map[Handle]opening
	// inherited holds, by slot, the files that were open for writing under an earlier server.
	inherited   map[string]*file
	callers     map[uint64]*caller
	generations map[uint64]uint64
	saves       map[*save]bool
	// paused counts, by directory, the calls that need no background write-back to begin below it.
	paused map[string]int
	// moves holds the latest renames of directories, and movesMade counts them all.
	moves                    []move
	movesMade                int
	used                     int64
	spare                    []string
	slotsMade                int
	fetching, fetched, saved int

	inodes inodeTable
}

// Load opens a cache with what an earlier server has left unsaved, and cleans up after that server.
func Load(ctx context.Context, settings Settings) (*Server, error) {
	s := &Server{
		Settings: settings, run: strings.ToLower(rand.Text()[:8]), firstGeneration: mathrand.Uint64() >> 1, unsaved: wake.New(),
		files: map[uint64]*file{}, active: map[*file]bool{}, handles: map[Handle]opening{}, inherited: map[string]*file{},
		callers: map[uint64]*caller{}, generations: map[uint64]uint64{}, saves: map[*save]bool{}, paused: map[string]int{},
	}
	s.changed.L = &s.mu
	var top syscall.Stat_t
	if err := syscall.Stat(s.Dir+"/.", &top); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Dir, err)
	}
	s.device = top.Dev
	var err error
	s.log, err = openLog(s.Slots)
	if err != nil {
		return nil, err
	}
	s.inodes.shown = maps.Clone(s.log.inodes)
	for _, r := range s.log.dirty() {
		s.inherit(r)
		s.reportProgress()
	}
	if err := s.removeCleanSlots(); err != nil {
		return nil, err
	}
	for f := range s.active {
		if err := s.recoverReplacement(f); err != nil {
			return nil, fmt.Errorf("%s: %w", s.central(f.name()), err)
		}
	}
	for _, i := range slices.Collect(maps.Values(s.log.intents)) {
		s.settleIntent(i)
	}
	for f := range s.active {
		f.failure = s.cleanUpAfterCrash(ctx, f) // the next write-back tries again
		s.reportProgress()
	}
	return s, nil
}

func (s *Server) inherit(r record) {
	f := &file{record: r, filled: true}
	if r.Open { // this server does not know the handle and will miss its close, so the file is saved with the stage-out
		f.openings, f.writers, f.mappers = 1, 1, 1
		s.inherited[r.Slot] = f
	}
	s.active[f] = true
	if !r.Detached {
		s.files[r.Inode] = f
	}
	size, _ := s.detectWrites(f) // the write-back reports a slot that is gone
	s.charge(f, size)
	// A write whose report was lost may have come within the second that the slot already showed.
	f.Written = f.Written || f.Open && f.Seen != untouched
	f.possiblyLost = s.PossibleLoss != "" && f.Written
	if s.PossibleLoss != "" && !f.Written {
		s.detach(f) // so it is fetched again
	}
}

// removeCleanSlots deletes an earlier server's clean slots. They cannot be reused, since nodes may still be reading some.
func (s *Server) removeCleanSlots() error {
	entries, err := os.ReadDir(s.Slots)
	for _, e := range entries {
		if _, dirty := s.log.records[e.Name()]; strings.HasPrefix(e.Name(), slotPrefix) && !dirty {
			err = errors.Join(err, os.Remove(s.slotPath(e.Name())))
		}
	}
	return err
}

func (s *Server) central(path string) string  { return s.Dir + "/" + path }
func (s *Server) slotPath(slot string) string { return filepath.Join(s.Slots, slot) }

func (s *Server) showStatus(text string) {
	if s.Note != nil {
		s.Note(text)
	}
}

// reportProgress tells the watchdog that work goes on. Otherwise work on many files that copies no bytes would count as a stall.
func (s *Server) reportProgress() {
	if progress := s.Options().Progress; progress != nil {
		progress(model.Transfer{})
	}
}

func (s *Server) warn(path, reason string) {
	s.log.addOptional(line{Warning: &model.Problem{Path: s.central(path), Reason: reason}})
}

// An Unsaved file has been written in the cache, and not yet to the directory.
type Unsaved struct{ Slot, Path string }

// ListUnsaved returns them without touching the directory, which may be gone.
// The old content of a half-written central file is among them, if only the buffer has it.
func ListUnsaved(slots string) (all []Unsaved, _ error) {
	state, err := readLog(slots)
	if err != nil {
		return nil, err
	}
	for _, r := range state.dirty() {
		slot := filepath.Join(slots, r.Slot)
		path := string(r.Paths[len(r.Paths)-1])
		_, mtime, _ := FreshStat(unix.AT_FDCWD, slot) // the copy reports a slot that is gone
		if r.Written || mtime != untouched {
			all = append(all, Unsaved{slot, path})
		}
		backups, _ := filepath.Glob(filepath.Join(slots, backupName(r.Slot, "*"))) // the pattern is sound
		for _, backup := range backups {
			all = append(all, Unsaved{backup, path + ".old"})
		}
	}
	return all, nil
}
