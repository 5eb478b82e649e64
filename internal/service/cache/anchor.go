package cache

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
)

// rememberedMoves is how many renames of directories a node can be behind.
const rememberedMoves = 256

// errMoved means that a request has done nothing, and that its paths must be corrected again.
var errMoved = errors.New("its directory was renamed while it waited")

// A move is the rename of a directory.
type move struct {
	from, to string
	inode    uint64
}

func (m move) affects(path string) bool {
	return files.Within(path, m.from) || files.Within(path, m.to)
}

// rememberMove notes a rename, if it was a directory's. The caller holds both paths exclusively.
func (s *Server) rememberMove(from, to string) {
	st, err := s.lstat(to)
	if err != nil || !isDirectory(&st) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moves = append(s.moves[max(len(s.moves)-rememberedMoves+1, 0):], move{from, to, s.inodeOf(&st)})
	s.movesMade++
}

// reanchor corrects the paths of a node whose directories have been renamed, so that it never acts on their successors.
func (s *Server) reanchor(r *Request) (err error) {
	s.mu.Lock()
	followed := s.opened(*r) != nil && r.Op != Link
	r.movesSeen = s.movesMade
	s.mu.Unlock()
	if !followed {
		r.Path, err = s.follow(r.In, r.Path)
	}
	if err == nil {
		r.To, err = s.follow(r.ToIn, r.To)
	}
	return err
}

// wasOvertaken reports whether a directory in a request's paths has been renamed or replaced since reanchor.
// The caller holds the paths, so no such rename is under way.
func (s *Server) wasOvertaken(r Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	unseen := s.movesMade - r.movesSeen
	if unseen > len(s.moves) {
		return true
	}
	return slices.ContainsFunc(s.moves[len(s.moves)-unseen:], func(m move) bool {
		return m.affects(r.Path) || m.affects(r.To)
	})
}

// follow returns where a path that starts at an anchor is now.
func (s *Server) follow(a Anchor, path string) (string, error) {
	isAnchor := func(e entry) bool {
		return e.err == nil && s.inodeOf(&e.st) == a.Inode || errors.Is(e.err, unix.EACCES) // the call itself will meet that
	}
	if a.Inode == 0 || isAnchor(s.entryAt(a.Path)) {
		return path, nil
	}
	var dir string
	var found bool
	// The locks only make this wait for a rename that central storage has made, and that is not yet among the moves.
	unlock := s.lock(func(p *lockPlan) {
		dir = a.Path
		found = isAnchor(p.name(dir, shared, shared))
		if !found {
			dir = s.afterMoves(a)
			found = isAnchor(p.name(dir, shared, shared))
		}
	})
	unlock()
	if !found {
		return "", unix.ESTALE
	}
	return dir + strings.TrimPrefix(path, a.Path), nil
}

// afterMoves returns the path to which the job's renames have taken an anchor.
func (s *Server) afterMoves(a Anchor) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir := a.Path
	for _, m := range s.moves {
		if rest, below := strings.CutPrefix(dir, m.from+"/"); m.inode == a.Inode {
			dir = m.to
		} else if below {
			dir = m.to + "/" + rest
		}
	}
	return dir
}
