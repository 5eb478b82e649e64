package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
)

// LinkTree fills a directory with a version of an unpacked set, and makes it read-only. It completes
// what an earlier call has begun. Step is called for each entry, and ends the work with an error.
func LinkTree(top, version, destination string, step func() error) error {
	dir := Path(top, true)
	v, err := ReadVersion(dir, version)
	if err != nil {
		return err
	}
	return ReadCatalog(dir, v, func(r *catalog.Reader) error {
		type made struct {
			path  string
			entry *catalog.Entry
		}
		directories := []made{{destination, &r.Top}}
		if err := os.Chmod(destination, 0o700); err != nil {
			return err
		}
		err := r.Each(func(parent int, e *catalog.Entry) error {
			path := filepath.Join(directories[parent].path, e.Name)
			if e.IsDir() {
				directories = append(directories, made{path, e})
			}
			return errors.Join(step(), makeEntry(dir, path, e))
		})
		for _, d := range slices.Backward(directories) {
			if err == nil {
				err = errors.Join(setTime(d.path, d.entry), os.Chmod(d.path, d.entry.ReadOnlyMode()))
			}
		}
		return err
	})
}

func makeEntry(dir, path string, e *catalog.Entry) (err error) {
	switch {
	case e.IsDir():
		return errors.Join(mkdir(path), os.Chmod(path, 0o700))
	case e.IsFile():
		err = os.Link(objectPath(dir, e.Key), path)
	default:
		err = errors.Join(os.Symlink(e.Link, path), setTime(path, e))
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func setTime(path string, e *catalog.Entry) error {
	at := unix.Timespec{Sec: e.Seconds, Nsec: int64(e.Nanoseconds)}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}
