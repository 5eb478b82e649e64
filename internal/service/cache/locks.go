package cache

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// An entry is a path in the central directory with its status, or with the error that lstat gave.
type entry struct {
	path string
	st   syscall.Stat_t
	err  error
}

func (s *Server) entryAt(path string) entry {
	st, err := s.lstat(path)
	return entry{path, st, err}
}

// A lockPlan collects the central locks that one operation needs. The comment on Server says what each protects.
type lockPlan struct {
	server *Server
	keys   []lockKey
}

// lock takes the central locks that plan asks for. The caller holds none of them yet, nor mu.
//
// Which locks those are depends on what the paths lead to, so plan first runs with no lock held. If that may have
// changed by the time they are granted, it runs again. So it must only look. What its last run saw holds until unlock.
func (s *Server) lock(plan func(*lockPlan)) (unlock func()) {
	look := func() (keys []lockKey, mark uint64) {
		mark = s.locks.mark()
		p := lockPlan{server: s}
		plan(&p)
		return p.keys, mark
	}
	keys, mark := look()
	for {
		held, undisturbed := s.locks.acquire(keys, mark)
		if !undisturbed {
			keys, mark = look()
		}
		if slices.Equal(keys, held.keys) {
			return func() { s.locks.release(held) }
		}
		s.locks.release(held)
	}
}

// lockFile is lock for the name that f has now, shared, and its inode.
func (s *Server) lockFile(f *file, mode lockMode) (e entry, unlock func()) {
	unlock = s.lock(func(p *lockPlan) { e = p.file(f, shared, mode) })
	return e, unlock
}

// lockOpened is lock for the inode of an open central file, whose status it returns. The caller unlocks after an error too.
func (s *Server) lockOpened(central *os.File, mode lockMode) (st syscall.Stat_t, unlock func(), err error) {
	unlock = s.lock(func(p *lockPlan) {
		st, err = fstat(central)
		if err == nil {
			p.inode(s.centralInode(&st), mode)
		}
	})
	return st, unlock, err
}

// awaitInode precedes the first use of the inode of a file that the caller has just made. Central storage may have taken
// that from a file which another operation has deleted or replaced, and which that has yet to strike from the records.
// The caller holds no inode exclusively, so that operation never waits for it in turn.
func (s *Server) awaitInode(st *syscall.Stat_t) {
	s.locks.awaitWriter(lockKey{inode: s.centralInode(st)})
}

// path asks for a path, and for the directories above it as shared.
func (p *lockPlan) path(path string, mode lockMode) {
	path = filepath.Clean(path)
	p.keys = append(p.keys, lockKey{mode: mode, path: path})
	for above := filepath.Dir(path); above != path; above = filepath.Dir(path) {
		path = above
		p.keys = append(p.keys, lockKey{mode: shared, path: path})
	}
}

func (p *lockPlan) inode(central uint64, mode lockMode) {
	p.keys = append(p.keys, lockKey{mode: mode, inode: central})
}

func (p *lockPlan) entries(central uint64, mode lockMode) {
	p.keys = append(p.keys, lockKey{mode: mode, entries: central})
}

// entriesAt asks for the entries of the directory at a path. The plan must also ask for that path, or one below it.
func (p *lockPlan) entriesAt(dir string, mode lockMode) {
	if st, err := p.server.lstat(dir + "/."); err == nil { // otherwise the operation itself fails
		p.entries(p.server.centralInode(&st), mode)
	}
}

// name asks for a path and the inode that it leads to, if any.
func (p *lockPlan) name(path string, pathMode, inodeMode lockMode) entry {
	e := p.server.entryAt(path)
	p.add(e, pathMode, inodeMode)
	return e
}

func (p *lockPlan) add(e entry, pathMode, inodeMode lockMode) {
	p.path(e.path, pathMode)
	if e.err == nil {
		p.inode(p.server.centralInode(&e.st), inodeMode)
	}
}

// file asks for the name that f has now, and its inode. If it seems to have none, a rename may be
// under way, so the plan asks for all the names that it has had. The entry's path is then empty.
func (p *lockPlan) file(f *file, pathMode, inodeMode lockMode) entry {
	path, st, err := p.server.locate(f, "")
	e := entry{path, st, err}
	if err == nil {
		p.add(e, pathMode, inodeMode)
		return e
	}
	for _, known := range p.server.candidateNames(f) {
		p.path(string(known), shared)
	}
	return e
}

// subject asks for what a request is about. It follows an open file through renames, also
// those by other nodes, and then returns that file too. The entry's path is empty if no name of it is found.
func (p *lockPlan) subject(r Request, pathMode lockMode) (*file, entry) {
	p.server.mu.Lock()
	f := p.server.opened(r)
	p.server.mu.Unlock()
	if f == nil {
		return nil, p.name(r.Path, pathMode, shared)
	}
	return f, p.file(f, pathMode, shared)
}

// newName asks for what a request needs to make its subject. That may exist already.
func (p *lockPlan) newName(r Request) entry {
	_, e := p.subject(r, exclusive)
	p.entriesAt(filepath.Dir(e.path), shared)
	return e
}
