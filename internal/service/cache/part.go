package cache

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/transfer/mover"
	"dataaccelerator/internal/transfer/stripe"
)

// A part is a write-back's temporary file. Its name comes from the slot's, so the next server can find it.
// It is held by its directory, which the job may rename.
type part struct {
	*os.File
	server   *Server
	dir      int
	dirInode uint64
	// dirPath is the directory's path when the part was made. name is empty once it has a final one.
	dirPath, name string
}

func partName(slot string) string { return mover.PartPrefix + slot }

// backupName ends in the original's name, so that a user can tell what it is.
func backupName(slot, base string) string {
	return files.Suffixed(partName(slot)+".old."+base, "", 1)
}

func (s *Server) openDirectory(path string) (dir int, err error) {
	err = s.at(path, func(name string) error {
		dir, err = unix.Open(name, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		return err
	})
	return dir, err
}

// newPart makes a file that only the user can read, with the layout of the one that it stands in for.
// The caller holds the path of the original, and the entries of the directory exclusively.
func (w *save) newPart(dirPath, original string, size int64) (*part, error) {
	dir, err := w.openDirectory(dirPath)
	if err != nil {
		return nil, err
	}
	p := &part{server: w.Server, dir: dir, dirPath: dirPath, name: partName(w.f.Slot)}
	var st syscall.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(syscall.Fstat(dir, &st), unix.Fstatfs(dir, &fs)); err != nil {
		unix.Close(dir)
		return nil, err
	}
	p.dirInode = w.centralInode(&st)
	w.mu.Lock()
	w.partsIn = append(w.partsIn, p.dirInode)
	w.mu.Unlock()
	var fd int
	var warning error
	create := func(replaces string) (err error) {
		like := stripe.File{Directory: ProcPath(dir) + "/.", Replaces: replaces, Size: size}
		fd, warning, err = stripe.On(&fs).Create(dir, p.name, unix.O_RDWR|unix.O_CLOEXEC, 0o600, like)
		return err
	}
	err = keepingTime(dir, func() error {
		err := w.at(original, create)
		if errors.Is(err, unix.EEXIST) && unix.Unlinkat(dir, p.name, 0) == nil { // an attempt that could not tidy up
			err = w.at(original, create)
		}
		return err
	})
	if err != nil {
		unix.Close(dir)
		return nil, fmt.Errorf("create a file in %q: %w", filepath.Clean(w.central(dirPath)), err)
	}
	if warning != nil {
		w.warn(original, warning.Error())
	}
	p.File = os.NewFile(uintptr(fd), w.central(filepath.Join(dirPath, p.name)))
	return p, nil
}

// inBuffer stands for the slots' directory, where the path of a central one is expected.
const inBuffer = ""

// openPart opens a temporary file by its name.
func (s *Server) openPart(dirPath, name string, flags int) (*part, error) {
	var dir int
	var err error
	path := s.central(filepath.Join(dirPath, name))
	if dirPath == inBuffer {
		path = s.slotPath(name)
		dir, err = unix.Open(s.Slots, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	} else {
		dir, err = s.openDirectory(dirPath)
	}
	if err != nil {
		return nil, err
	}
	var st syscall.Stat_t
	if err := syscall.Fstat(dir, &st); err != nil {
		unix.Close(dir)
		return nil, err
	}
	var fd int
	if err := Uninterrupted(func() (err error) {
		fd, err = unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
		return err
	}); err != nil {
		unix.Close(dir)
		return nil, err
	}
	return &part{File: os.NewFile(uintptr(fd), path), server: s, dir: dir, dirInode: s.centralInode(&st), dirPath: dirPath, name: name}, nil
}

// path says where the part is, for a message.
func (p *part) path() string { return filepath.Join(filepath.Dir(p.Name()), p.name) }

// keepingTime changes a directory's names but not its time, which writing a file in it would not have moved.
// The caller holds its entries exclusively, or else the time of another change could be undone.
func keepingTime(dir int, change func() error) error {
	var st syscall.Stat_t
	if err := syscall.Fstat(dir, &st); err != nil {
		return err
	}
	err := change()
	if err == nil {
		_ = setMtime(ProcPath(dir), st.Mtim) // only its owner may
	}
	return err
}

// lockDirectory is lock for the entries of the part's directory.
func (p *part) lockDirectory() (unlock func()) {
	return p.server.lock(func(plan *lockPlan) { plan.entries(p.dirInode, exclusive) })
}

// changeKeepingTime makes a system call that changes the part's directory. The caller holds no central lock.
func (p *part) changeKeepingTime(call func() error) error {
	defer p.lockDirectory()()
	return keepingTime(p.dir, func() error { return Uninterrupted(call) })
}

// moveTo gives the part a name, which it takes from any other file. The caller holds the entries of both directories exclusively.
func (p *part) moveTo(dir int, name string) error {
	err := keepingTime(dir, func() error {
		return Uninterrupted(func() error { return unix.Renameat(p.dir, p.name, dir, name) })
	})
	if err == nil {
		p.name = ""
	}
	return err
}

// remove closes the part, and deletes it unless it has been published. The caller holds no central lock.
func (p *part) remove() error {
	p.Close()
	if p.name == "" { // NFS would keep an open file under another name
		return nil
	}
	err := p.changeKeepingTime(func() error { return unix.Unlinkat(p.dir, p.name, 0) })
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove %q: %w", p.path(), err)
	}
	p.name = ""
	return nil
}

// release closes the part, and leaves it where it is.
func (p *part) release() {
	p.Close()
	unix.Close(p.dir)
}

func (p *part) discard() {
	_ = p.remove() // the next attempt or the next server tries again
	unix.Close(p.dir)
}

// flushDirectory makes a directory's names durable. A drop box cannot be opened, and some file systems have no such call.
func flushDirectory(dir int) error {
	file, err := os.Open(ProcPath(dir))
	if err == nil {
		defer file.Close()
		err = file.Sync()
	}
	if isAny(err, unix.EACCES, unix.EINVAL, errors.ErrUnsupported) {
		return nil
	}
	return err
}
