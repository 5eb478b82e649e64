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

// A tempFile is a write-back's new content or backup. Its name comes from the slot's, so the next server can find it.
// It is reached through a descriptor of its directory, since the job may rename that.
type tempFile struct {
	*os.File
	server   *Server
	dir      int
	dirInode uint64
	// dirPath is the directory's path when the temporary file was made. name is empty once it has a final one.
	dirPath, name string
}

func tempName(slot string) string { return mover.PartPrefix + slot }

// backupName ends in the original's name, so that a user can tell what it is.
func backupName(slot, base string) string {
	return files.Suffixed(tempName(slot)+".old."+base, "", 1)
}

func (s *Server) openDirectory(path string) (dir int, err error) {
	err = s.at(path, func(name string) error {
		dir, err = unix.Open(name, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		return err
	})
	return dir, err
}

// newTempFile makes a file that only the user can read, with the layout of the one that it stands in for.
// The caller holds the path of the original, and the entries of the directory exclusively.
func (w *save) newTempFile(dirPath, original string, size int64) (*tempFile, error) {
	dir, err := w.openDirectory(dirPath)
	if err != nil {
		return nil, err
	}
	temp := &tempFile{server: w.Server, dir: dir, dirPath: dirPath, name: tempName(w.f.Slot)}
	var st syscall.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(syscall.Fstat(dir, &st), unix.Fstatfs(dir, &fs)); err != nil {
		unix.Close(dir)
		return nil, err
	}
	temp.dirInode = w.centralInode(&st)
	w.mu.Lock()
	w.tempFilesIn = append(w.tempFilesIn, temp.dirInode)
	w.mu.Unlock()
	var fd int
	var warning error
	create := func(replaces string) (err error) {
		like := stripe.File{Directory: ProcPath(dir) + "/.", Replaces: replaces, Size: size}
		fd, warning, err = stripe.On(&fs).Create(dir, temp.name, unix.O_RDWR|unix.O_CLOEXEC, 0o600, like)
		return err
	}
	err = keepingTime(dir, func() error {
		err := w.at(original, create)
		if errors.Is(err, unix.EEXIST) && unix.Unlinkat(dir, temp.name, 0) == nil { // an attempt that could not clean up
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
	temp.File = os.NewFile(uintptr(fd), w.central(filepath.Join(dirPath, temp.name)))
	return temp, nil
}

// inBuffer stands for the slots' directory, where the path of a central one is expected.
const inBuffer = ""

// openTempFile opens a temporary file by its name.
func (s *Server) openTempFile(dirPath, name string, flags int) (*tempFile, error) {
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
	return &tempFile{File: os.NewFile(uintptr(fd), path), server: s, dir: dir, dirInode: s.centralInode(&st), dirPath: dirPath, name: name}, nil
}

// path says where the temporary file is, for a message.
func (temp *tempFile) path() string { return filepath.Join(filepath.Dir(temp.Name()), temp.name) }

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

// lockDirectory is lock for the entries of the temporary file's directory.
func (temp *tempFile) lockDirectory() (unlock func()) {
	return temp.server.lock(func(plan *lockPlan) { plan.entries(temp.dirInode, exclusive) })
}

// changeKeepingTime makes a system call that changes the temporary file's directory. The caller holds no central lock.
func (temp *tempFile) changeKeepingTime(call func() error) error {
	defer temp.lockDirectory()()
	return keepingTime(temp.dir, func() error { return Uninterrupted(call) })
}

// moveTo gives the temporary file a name, which it takes from any other file. The caller holds the entries of both directories exclusively.
func (temp *tempFile) moveTo(dir int, name string) error {
	err := keepingTime(dir, func() error {
		return Uninterrupted(func() error { return unix.Renameat(temp.dir, temp.name, dir, name) })
	})
	if err == nil {
		temp.name = ""
	}
	return err
}

// remove closes the temporary file, and deletes it unless it has been published. The caller holds no central lock.
func (temp *tempFile) remove() error {
	temp.Close()
	if temp.name == "" { // NFS would keep an open file under another name
		return nil
	}
	err := temp.changeKeepingTime(func() error { return unix.Unlinkat(temp.dir, temp.name, 0) })
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove %q: %w", temp.path(), err)
	}
	temp.name = ""
	return nil
}

// release closes the temporary file, and leaves it where it is.
func (temp *tempFile) release() {
	temp.Close()
	unix.Close(temp.dir)
}

func (temp *tempFile) discard() {
	_ = temp.remove() // the next attempt or the next server tries again
	unix.Close(temp.dir)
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
