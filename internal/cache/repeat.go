package cache

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// wasDone reports whether a repeated request's effect is already there. A server that
// died before it answered has left no other sign, so what another node has done to the
// same name since the first copy was sent can be mistaken for it.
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
		var seen Reply // with what its slot holds
		return r.Flags&unix.O_CREAT != 0 && made(unix.S_IFREG) && s.stat(r.Path, &seen) == nil && seen.Stat.Size == 0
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
		return errors.Is(err, unix.ENOENT) || err == nil && r.Lost != 0 && s.inodeOf(&st) != r.Lost
	default:
		return false
	}
}

// answerAgain gives the answer that was lost. The caller holds names.
func (s *Server) answerAgain(r Request, reply *Reply) error {
	switch r.Op {
	case Mkdir, Mknod, Symlink:
		return s.stat(r.Path, reply)
	case Link:
		return s.stat(r.To, reply)
	case Unlink, Rename:
		s.forgetIfNameless(r.Lost)
	default:
	}
	return nil
}

// forgetIfNameless drops a file that the last server deleted without putting that on record.
func (s *Server) forgetIfNameless(inode uint64) {
	s.mu.Lock()
	f := s.files[inode]
	dirty := f != nil && f.Dirty
	s.mu.Unlock()
	if !dirty {
		return
	}
	if _, _, err := s.locate(f, ""); errors.Is(err, unix.ENOENT) {
		s.forget(f)
	}
}

// openElsewhere reports whether f has a handle other than own. The caller holds mu.
func (s *Server) openElsewhere(f *file, own Handle) bool {
	for h, o := range s.handles {
		if o.file == f && h != own {
			return true
		}
	}
	return false
}
