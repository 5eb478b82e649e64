package journal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/zeebo/xxh3"
)

const (
	// stepBytes is written and flushed at a time. It lies within one stripe, so a crash leaves no hole before the end.
	stepBytes = 1 << 20
	// sampleBytes at each end of what is saved show whether a file still begins with that.
	sampleBytes = 64 << 10
	unknown     = -1
)

// A file is one journal.
type file struct {
	name  string
	inode uint64
	// saved is the size of its copy, or unknown. sample is that of those bytes.
	saved  int64
	sample uint64
	// seen is the file's status when it was last found to be wholly saved.
	seen fs.FileInfo
}

func sampleOf(r io.ReaderAt, size int64) (uint64, error) {
	var hash xxh3.Hasher
	length := min(size, sampleBytes)
	both := io.MultiReader(io.NewSectionReader(r, 0, length), io.NewSectionReader(r, size-length, length))
	_, err := io.CopyN(&hash, both, 2*length)
	return hash.Sum64(), err
}

func (j *file) begins(source io.ReaderAt) bool {
	sample, err := sampleOf(source, j.saved)
	return err == nil && sample == j.sample
}

// stillIs tells a renamed journal from a new file that was given its inode.
func (f *Follower) stillIs(j *file, name string) bool {
	source, err := f.open(name)
	if err != nil {
		return false
	}
	defer source.Close()
	return j.begins(source)
}

func (f *Follower) open(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(f.Source, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// catchUp opens the file anew each time, which is what shows another node's writes.
func (f *Follower) catchUp(ctx context.Context, j *file) error {
	source, err := f.open(j.name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil || info.Sys().(*syscall.Stat_t).Ino != j.inode { // the next pass follows a rotation
		return err
	}
	if j.seen != nil && j.saved == info.Size() && j.seen.ModTime().Equal(info.ModTime()) {
		return nil
	}
	if j.saved == unknown {
		if err := j.measure(f.copyOf(j.name)); err != nil {
			return err
		}
	}
	if j.saved > 0 && (info.Size() < j.saved || !j.begins(source)) {
		if err := f.setAside(j.name); err != nil {
			return err
		}
		j.saved = 0
	}
	if j.seen = info; j.saved == info.Size() && j.saved > 0 {
		return nil
	}
	if err := f.extend(ctx, j, source, info); err != nil {
		j.saved, j.seen = unknown, nil
		return err
	}
	return nil
}

// measure learns from the copy how much is saved.
func (j *file) measure(path string) error {
	central, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		j.saved = 0
		return nil
	} else if err != nil {
		return err
	}
	defer central.Close()
	size, err := central.Seek(0, io.SeekEnd)
	if err == nil {
		j.sample, err = sampleOf(central, size)
	}
	if err == nil {
		err = central.Sync() // whoever wrote it may have been killed before the flush
	}
	if err == nil {
		j.saved = size
	}
	return err
}

func (f *Follower) extend(ctx context.Context, j *file, source *os.File, info fs.FileInfo) (err error) {
	path := f.copyOf(j.name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	central, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, info.Mode().Perm()|0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, central.Close()) }()
	if size, err := central.Seek(0, io.SeekEnd); err != nil || size != j.saved {
		return errors.Join(errors.New("something else has changed its copy"), err)
	}
	if j.saved == 0 {
		if err := flushUpTo(filepath.Dir(path), filepath.Dir(f.Destination)); err != nil {
			return err
		}
	}
	data := make([]byte, min(stepBytes, info.Size()-j.saved))
	for j.saved < info.Size() {
		step := data[:min(stepBytes-j.saved%stepBytes, info.Size()-j.saved)]
		if _, err := source.ReadAt(step, j.saved); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		// It may have been truncated and written again since it was last looked at.
		sample, err := sampleOf(source, j.saved+int64(len(step)))
		if err != nil || j.saved > 0 && !j.begins(source) || !hasAt(source, step, j.saved) {
			return errors.New("it was rewritten while it was read")
		}
		if _, err := central.Write(step); err != nil {
			return err
		}
		if err := central.Sync(); err != nil {
			return err
		}
		j.saved, j.sample = j.saved+int64(len(step)), sample
		f.Moved(int64(len(step)))
	}
	return nil
}

func hasAt(source io.ReaderAt, data []byte, offset int64) bool {
	again := make([]byte, min(len(data), 4096))
	_, err := source.ReadAt(again, offset)
	return err == nil && bytes.HasPrefix(data, again)
}

// flushUpTo makes the names from dir up to top durable, as far as the user can open them.
func flushUpTo(dir, top string) error {
	for ; len(dir) >= len(top); dir = filepath.Dir(dir) {
		if f, err := os.Open(dir); err == nil {
			err = f.Sync()
			if f.Close(); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		if dir == "/" {
			break
		}
	}
	return nil
}
