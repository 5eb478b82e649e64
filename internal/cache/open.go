package cache

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/mover"
	"dataaccelerator/internal/wait"
)

// fullLimit outlasts the minutes that MooseFS takes to give back the room of an emptied slot.
const fullLimit = 4 * time.Minute

// open pins a file's slot for a node, with the file's content in it.
func (s *Server) open(ctx context.Context, r Request, reply *Reply) error {
	f, st, err := s.admit(r)
	if err != nil {
		return err
	}
	if err := s.fill(ctx, f, r); err != nil {
		return errors.Join(err, s.close([]Handle{r.New}))
	}
	s.describe(f, &st, reply)
	reply.Text = f.Slot
	return nil
}

// admit lets the directory itself judge the request.
func (s *Server) admit(r Request) (f *file, st syscall.Stat_t, err error) {
	s.names.RLock()
	defer s.names.RUnlock()
	_, path, err := s.subject(r)
	if err != nil {
		return nil, st, err
	}
	flags := r.Flags & (unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL)
	if r.writes() && flags&unix.O_ACCMODE == unix.O_RDONLY {
		flags |= unix.O_RDWR
	}
	made := s.wasDone(r)
	if made { // whoever creates a file may write it, whatever its mode
		flags = unix.O_PATH
	}
	central, err := s.openCentral(path, flags, r.Mode)
	if err != nil {
		return nil, st, err
	}
	defer central.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Under the lock, so that it cannot date from before the end of a write-back.
	if err := syscall.Fstat(int(central.Fd()), &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, st, cmp.Or[error](err, unix.ESTALE)
	}
	if f = s.lookUp(path, &st); f == nil {
		f = &file{record: record{Inode: s.inodeOf(&st), Base: versionOf(&st), Mtime: st.Mtim}, last: st}
		s.files[f.Inode] = f
	} else if made && r.Flags&unix.O_EXCL != 0 && s.openElsewhere(f, r.New) {
		return nil, st, unix.EEXIST
	}
	if f.learn(path); s.handles[r.New].file == nil {
		s.handles[r.New] = opening{f, r.writes()}
		if f.openings++; r.writes() {
			f.writers++
		}
	}
	s.settle(f)
	return f, st, nil
}

func (s *Server) openCentral(path string, flags int, mode uint32) (*os.File, error) {
	fd, attempt := -1, Uninterrupted
	if flags&unix.O_CREAT != 0 {
		attempt = unmasked
	}
	err := attempt(func() (err error) {
		fd, err = unix.Open(s.central(path), flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), s.central(path)), nil
}

// reach opens a file that the job had the right to open. Its owner may have closed it since, as git does with new objects.
func (s *Server) reach(f *file, flags int) (*os.File, error) {
	s.names.RLock()
	path, _, err := s.locate(f, "")
	var central *os.File
	if err == nil {
		central, err = s.openCentral(path, flags, 0)
	}
	if s.names.RUnlock(); !errors.Is(err, fs.ErrPermission) {
		return central, err
	}
	s.names.Lock() // nobody sees the mode meanwhile
	defer s.names.Unlock()
	path, st, err := s.locate(f, "")
	if err != nil {
		return nil, err
	}
	if unix.Chmod(s.central(path), st.Mode|0o600) != nil {
		return nil, unix.EACCES
	}
	central, err = s.openCentral(path, flags, 0)
	return central, errors.Join(err, unix.Chmod(s.central(path), st.Mode))
}

func (s *Server) fill(ctx context.Context, f *file, r Request) error {
	f.filling.Lock()
	defer f.filling.Unlock()
	s.mu.Lock()
	filled, size, empties := f.filled, f.Base.Size, r.Flags&unix.O_TRUNC != 0
	s.mu.Unlock()
	if !filled && (empties || size == 0) {
		if err := s.giveSlot(ctx, f, 0); err != nil {
			return err
		}
	} else if !filled {
		if err := s.fetch(ctx, f, size); err != nil {
			return err
		}
	}
	s.mu.Lock()
	wasClean, mtime := !f.Dirty, unix.Timespec(f.Mtime)
	if f.filled = true; r.writes() {
		f.Dirty = !f.deleted
		f.changes++
	}
	s.mu.Unlock()
	if !r.writes() {
		return nil
	}
	var err error
	if empties {
		err = errors.Join(os.Truncate(s.slotPath(f.Slot), 0), unix.UtimesNano(s.slotPath(f.Slot), nil))
	} else if wasClean {
		err = unix.UtimesNano(s.slotPath(f.Slot), []unix.Timespec{mtime, mtime})
	}
	return errors.Join(err, s.commit(f))
}

func (s *Server) fetch(ctx context.Context, f *file, size int64) error {
	if err := s.giveSlot(ctx, f, size); err != nil {
		return err
	}
	for began, changes := time.Now(), 0; ; wait.Sleep(ctx, time.Second) {
		err := s.fetchOnce(ctx, f)
		if errors.Is(err, mover.ErrChanged) {
			changes++
		}
		if mayPass := errors.Is(err, mover.ErrChanged) && changes < 3 || errors.Is(err, unix.ENOSPC) && time.Since(began) < fullLimit; !mayPass || ctx.Err() != nil {
			return err
		}
	}
}

func (s *Server) fetchOnce(ctx context.Context, f *file) error {
	central, err := s.reach(f, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer central.Close()
	slot, err := os.OpenFile(s.slotPath(f.Slot), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var st syscall.Stat_t
	err = syscall.Fstat(int(central.Fd()), &st)
	if err == nil {
		err = mover.Overwrite(ctx, central, slot, true, s.Options())
	}
	if err := errors.Join(err, slot.Close()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.Base, f.Mtime = versionOf(&st), st.Mtim
	s.fetched++
	s.charge(f, st.Size)
	return nil
}

func (s *Server) close(handles []Handle) error {
	var written []*file
	for _, h := range handles {
		s.mu.Lock()
		o := s.handles[h]
		measures := o.writes && o.filled
		delete(s.handles, h)
		s.mu.Unlock()
		if o.file == nil {
			continue
		}
		if measures {
			s.remeasure(o.file)
		}
		s.mu.Lock()
		if o.openings--; o.writes {
			if o.writers--; o.writers == 0 && o.Dirty {
				written = append(written, o.file)
			}
		}
		s.settle(o.file)
		s.mu.Unlock()
	}
	return s.commit(written...)
}
