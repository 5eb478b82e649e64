package cache

import (
	"container/list"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/mover"
	"dataaccelerator/internal/wake"
)

// Settings describes one job's cache.
type Settings struct {
	buffer.Cache
	// Slots is a directory of the user's in the buffer.
	Slots string
	// Job goes into the names of files that are in conflict.
	Job string
	// SpareAfter, unless zero, protects what a later run has written.
	SpareAfter time.Time
	// Options returns those of each copy.
	Options func() mover.Options
	// Note, if set, is told how the cache stands.
	Note func(string)
}

// A Server is the one writer of a cache's slots' records. Locks are taken in the order of their fields.
type Server struct {
	Settings
	device uint64
	run    string
	// firstGeneration differs between runs, whose slots differ.
	firstGeneration uint64
	unsaved         wake.Signal

	// names is held for writing while a name changes, and for reading while one is used.
	names sync.RWMutex
	moves []move
	log   *log

	mu      sync.Mutex
	changed sync.Cond
	files   map[uint64]*file
	// active holds the files that are open or dirty, and idle the others, least recently used first.
	active                        map[*file]bool
	idle                          list.List
	handles                       map[Handle]opening
	generations                   map[uint64]uint64
	used                          int64
	spare                         []string
	slotsMade                     int
	conflicts                     []buffer.Problem
	fetched, saved, savesUnderWay int
}

// Load opens a cache with what an earlier server has left unsaved.
func Load(settings Settings) (*Server, error) {
	s := &Server{
		Settings: settings, run: strings.ToLower(rand.Text()[:8]), firstGeneration: mathrand.Uint64() >> 1, unsaved: wake.New(),
		files: map[uint64]*file{}, active: map[*file]bool{}, handles: map[Handle]opening{}, generations: map[uint64]uint64{},
	}
	s.changed.L = &s.mu
	var top syscall.Stat_t
	if err := syscall.Stat(s.Dir+"/.", &top); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Dir, err)
	}
	s.device = top.Dev
	records, conflicts, err := readLog(s.Slots)
	if err != nil {
		return nil, err
	}
	if s.log, err = startLog(s.Slots, records, conflicts); err != nil {
		return nil, err
	}
	s.conflicts = conflicts
	for _, r := range records {
		f := &file{record: r, filled: true}
		if r.Open { // nobody will say when that ends, so it is saved with the stage-out
			f.openings, f.writers = 1, 1
		}
		if s.active[f] = true; !r.Detached {
			s.files[r.Inode] = f
		}
		s.remeasure(f)
	}
	return s, s.removeCleanSlots()
}

// removeCleanSlots must not reuse them: nodes may still be reading some, of which this server knows nothing.
func (s *Server) removeCleanSlots() error {
	entries, err := os.ReadDir(s.Slots)
	dirty := map[string]bool{}
	for f := range s.active {
		dirty[f.Slot] = true
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), slotPrefix) && !dirty[e.Name()] {
			err = errors.Join(err, os.Remove(s.slotPath(e.Name())))
		}
	}
	return err
}

func (s *Server) central(path string) string  { return s.Dir + "/" + path }
func (s *Server) slotPath(slot string) string { return filepath.Join(s.Slots, slot) }

func (s *Server) note(text string) {
	if s.Note != nil {
		s.Note(text)
	}
}

// inodeOf keeps apart the files of file systems that are mounted below the directory.
func (s *Server) inodeOf(st *syscall.Stat_t) uint64 { return st.Ino ^ (st.Dev^s.device)<<40 }

func (s *Server) lstat(path string) (st syscall.Stat_t, err error) {
	err = Uninterrupted(func() error { return syscall.Lstat(s.central(path), &st) })
	return st, err
}
