package journal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"dataaccelerator/internal/transfer/mover"
)

// sampleBytes at each end of what is saved show whether a file still begins with that.
const sampleBytes = 64 << 10

// A file is one journal.
type file struct {
	entry
	name string
	progress
	backoff
	// last means that no later pass will see the file.
	last bool
	// seen is the file's status when it was last found to be wholly saved.
	seen fs.FileInfo
	// open keeps the file's last bytes readable after the job has removed it.
	open *os.File
}

// A progress describes a copy. The zero value means that nothing is known of one.
type progress struct {
	// copy is its path, and left its status as we left it.
	copy string
	left fs.FileInfo
	// saved is its size, and sample that of those bytes.
	saved  int64
	sample uint64
	// readOnly means that it has the right bytes, but is not ours to write.
	readOnly bool
	// rights are those that the source had when the copy was given its own.
	rights *mover.Rights
}

func changeTime(info fs.FileInfo) time.Time { return time.Unix(statOf(info).Ctim.Unix()) }

func links(info fs.FileInfo) uint64 { return uint64(statOf(info).Nlink) } //nolint:unconvert // it is narrower on arm64

// sameVersion looks at the change time too, which shows an edit that keeps size and time.
func sameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && changeTime(a).Equal(changeTime(b))
}

func (p *progress) undisturbed() bool {
	if p.left == nil {
		return false
	}
	now, err := os.Lstat(p.copy)
	return err == nil && sameVersion(now, p.left) && now.Size() == p.saved
}

func sampleOf(r io.ReaderAt, size int64) (uint64, error) {
	var hash xxh3.Hasher
	length := min(size, sampleBytes)
	both := io.MultiReader(io.NewSectionReader(r, 0, length), io.NewSectionReader(r, size-length, length))
	_, err := io.CopyN(&hash, both, 2*length)
	return hash.Sum64(), err
}

// begins reports whether the source still seems to begin with what is saved. Only a fault is an error.
func (p *progress) begins(source io.ReaderAt) (bool, error) {
	if p.saved == 0 {
		return true, nil
	}
	sample, err := sampleOf(source, p.saved)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && sample == p.sample, err
}

// isAt tells a renamed journal from a new file that was given its inode.
func (j *file) isAt(path string) bool {
	source, err := openToRead(path)
	if err != nil {
		return false
	}
	defer source.Close()
	begins, _ := j.begins(source)
	return begins
}

func openToRead(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// mostHeld is how many files a Follower keeps open. It leaves descriptors for the job's other journals, and for its copies.
var mostHeld = sync.OnceValue(func() int64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // without an answer, none is held
	return int64(min(limit.Cur/32, 10_000))
})

func (f *Follower) release(j *file) {
	if j.open != nil {
		j.open.Close()
		j.open = nil
		f.held.Add(-1)
	}
}

// catchUp saves a file's new bytes. It opens the file anew each time, since only an open is sure to show another node's writes.
func (f *Follower) catchUp(ctx context.Context, j *file) error {
	source, err := openToRead(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	info, err := source.Stat()
	if err != nil || inodeOf(info) != j.inode { // the next pass follows a rotation
		source.Close()
		return err
	}
	if j.open == nil && f.held.Load() < mostHeld() {
		j.open = source
		f.held.Add(1)
	} else {
		defer source.Close()
	}
	return f.save(ctx, j, source, info)
}

// drainRemoved saves what was appended to a file between the last pass and its removal.
func (f *Follower) drainRemoved(ctx context.Context, j *file) error {
	if j.open == nil {
		return nil
	}
	defer f.release(j)
	source := j.open
	if again, err := os.Open(pathOf(j.open)); err == nil {
		defer again.Close()
		source = again
	}
	info, err := source.Stat()
	j.last = true
	if err == nil && (info.Size() > j.saved || j.waiting) {
		err = f.save(ctx, j, source, info)
	}
	if err != nil { // no later pass can do better
		f.warn(j.path, "it was removed before its last bytes could be saved: "+err.Error())
	}
	return nil
}

// beginsWith reports whether all of a file on central storage is a prefix of the source.
func (f *Follower) beginsWith(ctx context.Context, source io.ReaderAt, central *os.File, size int64) (bool, error) {
	ours, theirs := make([]byte, min(size, stepBytes)), make([]byte, min(size, stepBytes))
	for at := int64(0); at < size && ctx.Err() == nil; at += stepBytes {
		length := min(size-at, stepBytes)
		_, sourceErr := source.ReadAt(ours[:length], at)
		_, centralErr := central.ReadAt(theirs[:length], at)
		if err := errors.Join(sourceErr, centralErr); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil || !bytes.Equal(ours[:length], theirs[:length]) {
			return false, err
		}
		f.Moved(0)
	}
	return ctx.Err() == nil, ctx.Err()
}
