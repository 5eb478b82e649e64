package cache

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// wasDone reports whether a repeated request's effect is already there. A server that
// died before it answered has left no other sign. The node's kernel has looked the names
// up just before, so only another node's identical request can be mistaken for this one.
func (s *Server) wasDone(r Request) bool {
	if !r.Repeat {
		return false
	}
	st, err := s.lstat(r.Path)
	made := func(kind uint32) bool {
		return err == nil && st.Mode&unix.S_IFMT == kind && st.Uid == uint32(os.Geteuid())
	}
	arrived := func(inode uint64) bool {
		to, err := s.lstat(r.To)
		return err == nil && s.inodeOf(&to) == inode
	}
	switch r.Op {
	case Open:
		return r.Flags&unix.O_CREAT != 0 && made(unix.S_IFREG) && st.Size == 0
	case Mkdir:
		return made(unix.S_IFDIR)
	case Mknod:
		return made(r.Mode & unix.S_IFMT)
	case Symlink:
		target, err := os.Readlink(s.central(r.Path))
		return err == nil && target == r.To
	case Link:
		return err == nil && arrived(s.inodeOf(&st))
	case Rename:
		return arrived(r.Moved)
	case Unlink, Rmdir:
		return errors.Is(err, unix.ENOENT)
	default:
		return false
	}
}

// answerAgain gives the answer that was lost.
func (s *Server) answerAgain(r Request, reply *Reply) error {
	switch r.Op {
	case Mkdir, Mknod, Symlink:
		return s.stat(r.Path, reply)
	case Link:
		return s.stat(r.To, reply)
	default:
		return nil
	}
}
