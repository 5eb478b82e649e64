package cache

import (
	"cmp"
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
	last   syscall.Stat_t
	filled bool
	cost   int64
	// mappers are those of the writers that could map it.
	openings, writers, mappers int
	// changes counts what would make a write-back that is under way out of date.
	changes int
	// timed is the moment at which Mtime was set.
	timed time.Time
	// ctime, unless zero, is what the job sees in place of the central one, which a write-back moves.
	ctime   syscall.Timespec
	deleted bool
	// possiblyLost means that it was written before a power cut, so it may lack writes and is not served.
	possiblyLost bool
	save         *save
	failure      error
	// failed is when a write-back last failed, and closed when its last writer left.
	failed, closed time.Time
	// place is its element of the idle list, if it is idle.
	place *list.Element
}

type opening struct {
	*file
	writes, maps bool
}

// A version tells whether somebody else has written a central file.
type version struct {
	Size  int64            `json:"size"`
	Mtime syscall.Timespec `json:"mtime"`
	// Ctime shows a write that has kept the other two. Zero matches any.
	Ctime syscall.Timespec `json:"ctime,omitzero"`
}

func versionOf(st *syscall.Stat_t) version { return version{st.Size, st.Mtim, st.Ctim} }

// matches ignores the change time of an empty file, whose content cannot differ.
func (v version) matches(st *syscall.Stat_t) bool {
	return v.Size == st.Size && v.Mtime == st.Mtim && (v.Ctime == st.Ctim || v.Size == 0 || v.Ctime == syscall.Timespec{})
}

// lookUp returns the file whose slot stands for a central one, if any. The caller holds mu, and the inode since it took st.
func (s *Server) lookUp(path string, st *syscall.Stat_t) *file {
	f := s.files[s.inodeOf(st)]
	switch {
	case f == nil || !isRegular(st):
		return nil
	case f.Base.matches(st),
		f.Patching,                   // our own write has changed it
		f.Written && f.hasPath(path), // the job keeps its version, and the write-back reports the conflict
		!f.filled && f.openings > 0:  // the fetch will take it as it is now
		f.last = *st
		return f
	}
	s.detach(f) // somebody else has written it, or its inode is another file's now
	return nil
}

// fileOf is lookUp for an entry, which may lead nowhere. The caller holds its inode.
func (s *Server) fileOf(e entry) *file {
	if e.err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lookUp(e.path, &e.st)
}

// fileAt is fileOf for a path, which may be empty. The caller holds the path and its inode.
func (s *Server) fileAt(path string) (*file, syscall.Stat_t) {
	if path == "" {
		return nil, syscall.Stat_t{}
	}
	e := s.entryAt(path)
	return s.fileOf(e), e.st
}

// opened returns the open file that a request names, if any. The caller holds mu.
func (s *Server) opened(r Request) *file {
	return cmp.Or(s.handles[r.Handle].file, s.inherited[r.Slot])
}

// keepBase precedes a call that changes a file's status but not its content, and the function that it returns follows
// that call. Otherwise the new change time would pass for somebody else's write. The caller holds the inode exclusively.
func (s *Server) keepBase(path string) (after func()) {
	f, before := s.fileAt(path)
	if f == nil {
		return func() {}
	}
	central, err := s.openCentral(path, unix.O_PATH)
	if err != nil {
		return func() {}
	}
	return func() {
		defer central.Close()
		st, err := fstat(central)
		if err != nil || st.Ctim == before.Ctim {
			return
		}
		s.mu.Lock()
		if f.Base.matches(&before) && st.Mtim == before.Mtim {
			f.Base.Ctime = st.Ctim
		}
		f.last, f.ctime = st, st.Ctim
		dirty := f.Dirty
		s.mu.Unlock()
		if dirty {
			s.logUnflushed(f)
		}
	}
}

// detach ends the link between a file and its central inode, so the next open fetches anew. Open handles keep the old slot.
func (s *Server) detach(f *file) {
	if s.files[f.Inode] == f {
		delete(s.files, f.Inode)
		if f.openings > 0 {
			s.generations[f.Inode]++
		}
	}
	f.Detached = true
	if f.place != nil {
		s.idle.MoveToFront(f.place)
	}
}

// updateLists moves f to the active set or the idle list. It follows any change to its openings, Dirty or save. The caller holds mu.
func (s *Server) updateLists(f *file) {
	defer s.changed.Broadcast()
	if f.place != nil {
		s.idle.Remove(f.place)
		f.place = nil
	}
	if f.openings > 0 || f.Dirty || f.save != nil {
		s.active[f] = true
		if f.Dirty && f.writers == 0 {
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
	s.updateLists(f)
}

func (f *file) name() string { return string(f.Paths[len(f.Paths)-1]) }

func (f *file) hasPath(path string) bool {
	return slices.ContainsFunc(f.Paths, func(known []byte) bool { return string(known) == path })
}

// addPath adds a path to those at which f may be found, and reports whether it is new. locate checks them before use.
func (f *file) addPath(path string) bool {
	const mostNames = 32
	if f.hasPath(path) {
		return false
	}
	f.Paths = append(slices.Clone(f.Paths[max(len(f.Paths)-mostNames+1, 0):]), []byte(path))
	return true
}

// candidateNames returns the paths at which f may be found. The caller does not hold mu.
func (s *Server) candidateNames(f *file) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.Detached {
		return nil
	}
	return f.Paths
}

// locate returns a name that f has now. While nodes are served, only lockPlan.file makes that answer last.
func (s *Server) locate(f *file, except string) (path string, st syscall.Stat_t, err error) {
	for _, known := range slices.Backward(s.candidateNames(f)) {
		if string(known) == except {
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
