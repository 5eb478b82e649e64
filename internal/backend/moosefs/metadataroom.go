package moosefs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// logAhead is the room allocated beyond the end of the master's change log. It is part of bookkeeping.
const logAhead = 16 * model.MiB

// ballast is the part of the first slice's margin that is kept for the master.
func (p part) ballast() model.Size { return margin(p.Slices[0]) / 4 }

// reserveMetadataRoom keeps room for the master, which exits if it cannot save. It allocates the change
// log ahead, and a ballast file. If chunks take the last blocks of the slice, it empties that file.
func (p part) reserveMetadataRoom() error {
	free, err := freeRoom(p.metadataDir())
	if err != nil {
		return err
	}
	ballast, err := os.OpenFile(filepath.Join(p.sliceDir(0), "ballast"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer ballast.Close()
	switch {
	case free < logAhead:
		return ballast.Truncate(0)
	case free > margin(p.Slices[0]):
		return errors.Join(allocate(ballast, 0, p.ballast()), p.allocateLog())
	}
	return nil
}

func (p part) allocateLog() error {
	log, err := os.OpenFile(filepath.Join(p.metadataDir(), "changelog.0.mfs"), os.O_WRONLY, 0)
	if os.IsNotExist(err) {
		return nil // nothing has changed since the last save
	}
	if err != nil {
		return err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return err
	}
	return allocate(log, info.Size(), logAhead)
}

func allocate(f *os.File, from int64, size model.Size) error {
	if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, from, int64(size)); err != nil {
		return fmt.Errorf("allocate room for %s: %w", f.Name(), err)
	}
	return nil
}
