package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// stepBytes is written and flushed at a time. It lies within one stripe, so a crash leaves no hole before the end.
const stepBytes = 1 << 20

var errDisturbed = errors.New("something else is writing its copy")

// save makes a file's copy as long as the file is.
func (f *Follower) save(ctx context.Context, j *file, source *os.File, info fs.FileInfo) (err error) {
	if j.seen != nil && sameVersion(j.seen, info) {
		return nil
	}
	j.seen = nil
	// Another job may take the name between any two steps. The next try then sees that.
	for range finishAttempts {
		err = f.place(ctx, j, source, info)
		if err == nil && !j.readOnly {
			err = f.extend(ctx, j, source, info)
		}
		if !errors.Is(err, errDisturbed) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if errors.Is(err, errPostponed) {
		return nil
	} else if err != nil {
		return err
	}
	j.seen = info
	f.reportPlace(j.name, j.copy)
	return nil
}

// place finds a copy that is a prefix of the file, or else a free name for one.
func (f *Follower) place(ctx context.Context, j *file, source *os.File, info fs.FileInfo) error {
	undisturbed := j.undisturbed()
	if undisturbed && !j.readOnly {
		if begins, err := j.begins(source); begins || err != nil {
			return err
		}
		if f.postpones(j, source) {
			return errPostponed
		}
		if _, err := setAside(j.copy); err != nil {
			return err
		}
		j.progress = progress{copy: j.copy}
		return nil
	}
	// Once a journal has gone beside another's file it stays there, for those who follow it.
	path, beside := f.copyOf(j.name), f.conflictPath(j.name)
	if _, err := os.Lstat(beside); err == nil {
		path = beside
	}
	taken := j.left != nil && !undisturbed
	for ; ; path = beside {
		there, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			j.progress = progress{copy: path}
			return nil
		} else if err != nil {
			return err
		}
		if adopted, err := f.adopt(ctx, j, source, info, path); adopted || err != nil {
			return err
		}
		if path != beside {
			if theirs, err := f.mustKeepName(there, info); err != nil {
				return err
			} else if theirs || taken {
				continue
			}
		}
		aside, err := setAside(path)
		if err != nil {
			return err
		}
		f.warn(path, "what had this name is not how the job's file begins, and is kept as "+aside)
		j.progress = progress{copy: path}
		return nil
	}
}

// adopt takes a file for the journal's copy, if it is a prefix of that. One that has other
// names or another owner is never written, so it serves only for as long as it is the whole.
func (f *Follower) adopt(ctx context.Context, j *file, source *os.File, info fs.FileInfo, path string) (bool, error) {
	if there, err := os.Lstat(path); err != nil || !there.Mode().IsRegular() {
		return false, err
	}
	central, err := openToRead(path)
	if errors.Is(err, fs.ErrPermission) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer central.Close()
	there, err := central.Stat()
	if err != nil {
		return false, err
	}
	owned, err := f.owns(there)
	writable := owned && links(there) == 1 && there.Mode()&0o200 != 0
	p := progress{copy: path, left: there, saved: there.Size(), readOnly: !writable}
	if err != nil || p.saved > info.Size() || p.readOnly && p.saved < info.Size() {
		return false, err
	}
	if prefix, err := f.beginsWith(ctx, source, central, p.saved); !prefix || err != nil {
		return false, err
	}
	p.sample, err = sampleOf(central, p.saved)
	if err != nil {
		return false, err
	}
	j.progress = p
	return true, central.Sync() // whoever wrote it may have been killed before the flush
}

// openCopy opens the file that place has chosen, and no other.
func (f *Follower) openCopy(j *file) (*os.File, error) {
	if j.left == nil {
		return f.create(j)
	}
	central, err := os.OpenFile(j.copy, os.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	// Two jobs whose journals begin alike may both have adopted it. Without the lock, the last pass sorts them out.
	for range 20 {
		if err := syscall.Flock(int(central.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	now, err := central.Stat()
	if err == nil && (!os.SameFile(now, j.left) || now.Size() != j.saved) {
		err = errDisturbed
	}
	if err != nil {
		central.Close()
		return nil, err
	}
	return central, nil
}

func (f *Follower) extend(ctx context.Context, j *file, source *os.File, info fs.FileInfo) error {
	central, err := f.openCopy(j)
	if err != nil {
		return err
	}
	written := j.left == nil || j.saved < info.Size()
	err = f.followRights(j, source, central)
	if err == nil {
		err = f.append(ctx, j, source, central, info.Size())
	}
	// One that was cut short gets the time too, or it would pass for somebody's later edit.
	if written {
		if err := os.Chtimes(pathOf(central), time.Time{}, info.ModTime()); err != nil {
			f.warn(j.copy, "its time was refused: "+errors.Unwrap(err).Error())
		}
	}
	var rewritten error
	if errors.Is(err, errRewritten) { // what is saved so far is still known
		rewritten, err = err, nil
	}
	left, statErr := central.Stat()
	if err := errors.Join(err, statErr, central.Close()); err != nil {
		j.progress = progress{}
		return err
	}
	// Some servers stamp a file as it is closed.
	if now, err := os.Lstat(j.copy); err == nil && os.SameFile(now, left) && now.Size() == j.saved {
		left = now
	}
	j.left = left
	return rewritten
}

// pathOf names an open file, whatever has become of its name.
func pathOf(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

func (f *Follower) append(ctx context.Context, j *file, source, central *os.File, size int64) error {
	data := make([]byte, min(stepBytes, max(size-j.saved, 0)))
	for j.saved < size {
		step := data[:min(stepBytes-j.saved%stepBytes, size-j.saved)]
		if _, err := source.ReadAt(step, j.saved); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		// It may have been truncated and written again since it was last looked at.
		sample, sampleErr := sampleOf(source, j.saved+int64(len(step)))
		begins, err := j.begins(source)
		if sampleErr != nil || !begins || !hasAt(source, step, j.saved) {
			return errors.Join(errRewritten, sampleErr, err)
		}
		if _, err := central.WriteAt(step, j.saved); err != nil {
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

const probeBytes = 4096

// hasAt compares only the first probeBytes.
func hasAt(source io.ReaderAt, data []byte, offset int64) bool {
	again := make([]byte, min(len(data), probeBytes))
	_, err := source.ReadAt(again, offset)
	return err == nil && bytes.HasPrefix(data, again)
}
