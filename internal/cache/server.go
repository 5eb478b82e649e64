package cache

import (
	"container/list"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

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

// A file is a central file that has, or is about to have, a slot.
type file struct {
	// filling is held while its slot is fetched or emptied.
	filling sync.Mutex
	record
	// last is its central status when that was last seen.
	last              syscall.Stat_t
	filled            bool
	cost              int64
	openings, writers int
	// changes counts what would make a write-back that is under way out of date.
	changes         int
	saving, deleted bool
	failure         error
	failed          time.Time
	place           *list.Element
}

type opening struct {
	*file
	writes bool
}

// A version tells whether somebody else has written a central file.
type version struct {
	Size  int64            `json:"size"`
	Mtime syscall.Timespec `json:"mtime"`
}

func versionOf(st *syscall.Stat_t) version { return version{st.Size, st.Mtim} }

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
	err = retry(func() error { return syscall.Lstat(s.central(path), &st) })
	return st, err
}

// unmasked makes a call without the daemon's umask, since the node has applied the user's.
func unmasked(call func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with this goroutine
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			unix.Umask(0)
			err = retry(call)
		}
		result <- err
	}()
	return <-result
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// lookUp returns the file whose slot stands for a central one, if any. The caller holds mu.
func (s *Server) lookUp(path string, st *syscall.Stat_t) *file {
	f := s.files[s.inodeOf(st)]
	switch {
	case f == nil || st.Mode&syscall.S_IFMT != syscall.S_IFREG:
		return nil
	case f.Base == versionOf(st) || f.Saving || f.Dirty && f.knows(path) || !f.filled && f.openings > 0:
		f.last = *st
		return f
	}
	s.detach(f) // somebody else has written it, or its inode is another file's now
	return nil
}

// detach parts a file from its inode. Those who have it open keep what they have.
func (s *Server) detach(f *file) {
	if s.files[f.Inode] == f {
		delete(s.files, f.Inode)
		if f.openings > 0 {
			s.generations[f.Inode]++
		}
	}
	if f.Detached = true; f.place != nil {
		s.idle.MoveToFront(f.place)
	}
}

// settle files f as active or idle, after any change to its openings or its dirt.
func (s *Server) settle(f *file) {
	defer s.changed.Broadcast()
	if f.place != nil {
		s.idle.Remove(f.place)
		f.place = nil
	}
	if f.openings > 0 || f.Dirty || f.saving {
		if s.active[f] = true; f.Dirty && f.writers == 0 {
			s.unsaved.Set()
		}
		return
	}
	delete(s.active, f)
	f.Paths = nil
	if f.Detached || !f.filled {
		s.detach(f)
		f.place = s.idle.PushFront(f)
	} else {
		f.place = s.idle.PushBack(f)
	}
}

func (f *file) knows(path string) bool {
	return slices.ContainsFunc(f.Paths, func(known []byte) bool { return string(known) == path })
}

// learn reports whether the path is new. Names are only ever candidates, which are checked before use.
func (f *file) learn(path string) bool {
	const mostNames = 32
	if f.knows(path) {
		return false
	}
	f.Paths = append(slices.Clone(f.Paths[max(len(f.Paths)-mostNames+1, 0):]), []byte(path))
	return true
}

// locate returns a name that f has now. The caller holds names, and not mu.
func (s *Server) locate(f *file, except string) (path string, st syscall.Stat_t, err error) {
	s.mu.Lock()
	paths, gone := f.Paths, f.Detached
	s.mu.Unlock()
	for _, known := range slices.Backward(paths) {
		if gone || string(known) == except {
			continue
		}
		st, err := s.lstat(string(known))
		if err == nil && s.inodeOf(&st) == f.Inode {
			return string(known), st, nil
		} else if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
			return "", st, err
		}
	}
	return "", st, unix.ENOENT
}
