package cache

import (
	"container/list"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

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

func (s *Server) unpin(f *file) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.openings--
	s.settle(f)
}

func (f *file) name() string { return string(f.Paths[len(f.Paths)-1]) }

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
