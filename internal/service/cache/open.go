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

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/transfer/mover"
)

// fullLimit is how long a fetch tries again on a full buffer. MooseFS takes minutes to give back the room of an emptied slot.
const fullLimit = 4 * time.Minute

// open pins a file's slot for a node, with the file's content in it.
func (s *Server) open(ctx context.Context, r Request, reply *Reply) error {
	f, st, made, err := s.pin(r)
	if err != nil {
		return err
	}
	defer s.unpin(f)
	if made || s.hasActed(r, true) {
		r.Flags &^= unix.O_TRUNC
	}
	if err := s.fill(ctx, f, r); err != nil {
		return errors.Join(err, s.close([]Handle{r.New}))
	}
	s.describe(f, &st, reply)
	reply.Stat.Ino, reply.Text = f.Inode, f.Slot
	return nil
}

// pin lets central storage decide whether the request is allowed. It pins the file once more for
// the caller, since a node that gives up may close its handle in the middle of the fetch.
func (s *Server) pin(r Request) (f *file, st syscall.Stat_t, made bool, err error) {
	creates := r.Flags&unix.O_CREAT != 0
	var e entry
	unlock := s.lock(func(p *lockPlan) {
		if creates {
			e = p.newName(r)
		} else {
			_, e = p.subject(r, shared)
		}
	})
	defer unlock()
	if s.wasOvertaken(r) {
		return nil, st, false, errMoved
	}
	path := e.path
	if path == "" {
		return nil, st, false, e.err
	}
	if creates {
		err := s.create(r, e)
		made = err == nil
		if !made && (r.Flags&unix.O_EXCL != 0 || !errors.Is(err, unix.EEXIST)) {
			return nil, st, false, err
		}
	}
	st, err = s.checkAccess(r, path, made)
	if err != nil {
		return nil, st, false, err
	}
	if made {
		s.awaitInode(&st)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.files[s.inodeOf(&st)]
	if made && !r.Repeat && old != nil && !old.Base.matches(&st) {
		s.detach(old) // somebody else has deleted it, and the new file has its name and its inode
	}
	f = s.lookUp(path, &st)
	if f == nil {
		f = &file{record: record{Inode: s.inodeOf(&st), Base: versionOf(&st), Mtime: st.Mtim}, last: st}
		s.files[f.Inode] = f
	} else if f.possiblyLost && r.Flags&unix.O_TRUNC == 0 {
		return nil, st, false, unix.EIO
	}
	f.Created = f.Created || made
	o := opening{f, r.writes(), r.Flags&unix.O_ACCMODE == unix.O_RDWR}
	s.handles[r.New] = o
	o.count(1)
	f.openings++
	f.addPath(path)
	if o.writes && f.save != nil && !f.save.urgent {
		f.save.stop(errOutdated)
	}
	s.updateLists(f)
	return f, st, made, nil
}

// count adds an opening to its file's counts, or takes it from them. The caller holds mu.
func (o opening) count(sign int) {
	o.openings += sign
	if o.writes {
		o.writers += sign
	}
	if o.maps {
		o.mappers += sign
	}
}

// checkAccess returns the status of a regular file that the request may open. Whoever has created a file may write it.
func (s *Server) checkAccess(r Request, path string, made bool) (st syscall.Stat_t, err error) {
	flags := r.Flags & unix.O_ACCMODE
	if made {
		flags = unix.O_PATH
	} else if r.writes() && flags == unix.O_RDONLY {
		flags = unix.O_RDWR
	}
	central, err := s.openCentral(path, flags)
	if err != nil {
		return st, err
	}
	defer central.Close()
	st, err = fstat(central)
	if err != nil || !isRegular(&st) {
		return st, cmp.Or[error](err, unix.ESTALE)
	}
	if flags == unix.O_WRONLY && st.Uid != uint32(os.Geteuid()) { // it will be written in place, and need a backup
		err = s.at(path, func(name string) error { return unix.Access(name, unix.R_OK) })
	}
	return st, err
}

// openOriginal opens a file that the job had the right to open. Its owner may have taken
// that right away since, as git does with new objects. The mode is then widened for the moment of the open.
func (s *Server) openOriginal(f *file, flags int) (*os.File, error) {
	e, unlock := s.lockFile(f, shared)
	var central *os.File
	err := e.err
	if err == nil {
		central, err = s.openCentral(e.path, flags)
	}
	unlock()
	if !errors.Is(err, fs.ErrPermission) {
		return central, err
	}
	e, unlock = s.lockFile(f, exclusive) // so the job never sees the wider mode
	defer unlock()
	if e.err != nil {
		return nil, e.err
	}
	defer s.keepBase(e.path)()
	chmod := func(mode uint32) error {
		return s.at(e.path, func(name string) error { return unix.Chmod(name, mode) })
	}
	if chmod(e.st.Mode|0o600) != nil {
		return nil, unix.EACCES
	}
	central, err = s.openCentral(e.path, flags)
	return central, errors.Join(err, chmod(e.st.Mode))
}

func (s *Server) fill(ctx context.Context, f *file, r Request) error {
	f.filling.Lock()
	defer f.filling.Unlock()
	s.mu.Lock()
	filled, size := f.filled, f.Base.Size
	s.mu.Unlock()
	empties := r.Flags&unix.O_TRUNC != 0
	var err error
	if !filled && (empties || size == 0) {
		err = s.giveSlot(ctx, f, 0)
	} else if !filled {
		err = s.fetch(ctx, f, size)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	f.filled = true
	s.mu.Unlock()
	if !r.writes() {
		return nil
	}
	err = s.beginWriting(f, r)
	if err != nil && !filled { // an open that has failed must not empty the central file
		s.mu.Lock()
		f.filled, f.Dirty, f.Written = false, false, false
		s.mu.Unlock()
		s.logUnflushed(f)
	}
	return err
}

func (s *Server) fetch(ctx context.Context, f *file, size int64) error {
	if err := s.giveSlot(ctx, f, size); err != nil {
		return err
	}
	const mostChanges = 3
	began := time.Now()
	changes := 0
	for {
		err := s.fetchOnce(ctx, f)
		changed := errors.Is(err, mover.ErrChanged)
		if changed {
			changes++
		}
		mayHoldStill := changed && changes < mostChanges
		roomMayReturn := errors.Is(err, unix.ENOSPC) && time.Since(began) < fullLimit
		if ctx.Err() != nil || !mayHoldStill && !roomMayReturn {
			return err
		}
		wait.Sleep(ctx, time.Second)
	}
}

func (s *Server) fetchOnce(ctx context.Context, f *file) error {
	central, err := s.openOriginal(f, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer central.Close()
	st, unlock, err := s.lockOpened(central, shared)
	s.mu.Lock()
	f.Base, f.Mtime = versionOf(&st), st.Mtim
	s.charge(f, st.Size)
	s.mu.Unlock()
	unlock()
	if err != nil {
		return err
	}
	slot, err := os.OpenFile(s.slotPath(f.Slot), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.fetching++
	s.mu.Unlock()
	err = errors.Join(mover.Overwrite(ctx, central, slot, s.options()), slot.Close())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetching--
	if err == nil {
		s.fetched++
	}
	return err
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
		o.count(-1)
		if o.writes && o.writers == 0 && o.Dirty {
			written = append(written, o.file)
			o.closed = time.Now()
		}
		s.updateLists(o.file)
		s.mu.Unlock()
	}
	return s.addRecords(false, written) // without these lines, the next server saves them with the stage-out
}
