package cache

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// rememberedMoves is how many renames of directories a node can be behind.
const rememberedMoves = 256

// A move is the rename of a directory.
type move struct {
	from, to string
	inode    uint64
}

// remember follows a rename. The caller holds names for writing.
func (s *Server) remember(from, to string) {
	if st, err := s.lstat(to); err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
		s.moves = append(s.moves[max(len(s.moves)-rememberedMoves+1, 0):], move{from, to, s.inodeOf(&st)})
	}
}

// reanchor corrects the paths of a node whose directories have been renamed, so that it never acts on their successors.
func (s *Server) reanchor(r *Request) (err error) {
	s.names.RLock()
	defer s.names.RUnlock()
	s.mu.Lock()
	followed := s.opened(*r) != nil && r.Op != Link
	s.mu.Unlock()
	if !followed {
		r.Path, err = s.follow(r.In, r.Path)
	}
	if err == nil {
		r.To, err = s.follow(r.ToIn, r.To)
	}
	return err
}

func (s *Server) follow(a Anchor, path string) (string, error) {
	isAt := func(dir string) bool {
		st, err := s.lstat(dir)
		return err == nil && s.inodeOf(&st) == a.Inode || errors.Is(err, unix.EACCES) // the call itself will meet that
	}
	if a.Inode == 0 || isAt(a.Path) {
		return path, nil
	}
	dir := a.Path
	for _, m := range s.moves {
		if rest, below := strings.CutPrefix(dir, m.from+"/"); m.inode == a.Inode {
			dir = m.to
		} else if below {
			dir = m.to + "/" + rest
		}
	}
	if !isAt(dir) {
		return "", unix.ESTALE
	}
	return dir + strings.TrimPrefix(path, a.Path), nil
}
