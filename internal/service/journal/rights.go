package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/transfer/mover"
)

// setRights calls set, and turns the rights that central storage refuses into warnings.
func (f *Follower) setRights(central *os.File, set func(*os.File) ([]string, error)) error {
	refused, err := set(central)
	for _, reason := range refused {
		f.warn(central.Name(), reason)
	}
	return err
}

// followRights comes before any new byte. It leaves alone a mode that somebody gives the copy, until the source's changes.
func (f *Follower) followRights(j *file, source, central *os.File) error {
	now, err := mover.RightsOf(source)
	if err != nil || now.Equal(j.rights) {
		return err
	}
	set := now.Give
	if j.left != nil && j.rights == nil { // it was there before, and may be private on purpose
		set = now.Narrow
	}
	j.rights = now
	return f.setRights(central, set)
}

// create makes a copy that only its owner can open, since a reader could keep it open once it has its rights.
func (f *Follower) create(j *file) (*os.File, error) {
	if err := f.makeDirectory(filepath.Dir(j.name)); err != nil {
		return nil, err
	}
	central, err := os.OpenFile(j.copy, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := files.FlushDirIfAble(filepath.Dir(j.copy)); err != nil {
		central.Close()
		return nil, err
	}
	return central, nil
}

// makeDirectory gives a new directory its source's rights. One that exists keeps its own.
func (f *Follower) makeDirectory(name string) error {
	path := f.copyOf(name)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if name == "." {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return err
		}
		return files.FlushDirIfAble(filepath.Dir(path))
	}
	if err := f.makeDirectory(filepath.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); errors.Is(err, fs.ErrExist) {
		if info, statErr := os.Stat(path); statErr != nil || !info.IsDir() {
			return &fs.PathError{Op: "make the directory", Path: path, Err: syscall.ENOTDIR}
		}
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.followDirectory(name, nil), files.FlushDirIfAble(filepath.Dir(path)))
}

// followDirectory gives a directory its source's rights, unless those are what it had. If the source is gone, it stays as it is.
func (f *Follower) followDirectory(name string, had *mover.Rights) error {
	source, err := os.OpenFile(f.directories[name].path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	now, err := mover.RightsOf(source)
	if err != nil || now.Equal(had) {
		return err
	}
	central, err := os.OpenFile(f.copyOf(name), os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer central.Close()
	f.mu.Lock()
	if f.made == nil {
		f.made = map[string]*mover.Rights{}
	}
	f.made[name] = now
	f.mu.Unlock()
	return f.setRights(central, now.Give)
}

// followDirectoryRights passes a chmod on to the directories that this Follower has made.
func (f *Follower) followDirectoryRights() (errs []error) {
	for name, had := range f.made {
		errs = append(errs, f.followDirectory(name, had))
	}
	return errs
}
