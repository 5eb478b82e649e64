package refresh

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/transfer/mover"
)

const (
	// walkers is how many calls wait for central storage at once. namesAtOnce is one walker's part of a large directory.
	walkers     = 32
	namesAtOnce = 256
	// longestSettling is more than a file needs whose server has the right time.
	longestSettling = 2 * time.Second
)

var errTooMany = fmt.Errorf("the source has more than %d entries; divide it into several data sets", catalog.MaxEntries)

// A walk lists a source directory.
type walk struct {
	*refresh
	top     string
	turns   chan struct{}
	entries atomic.Int64

	mu sync.Mutex
	// These hold the few files that have several names, that have holes, or whose change time is in the future.
	linked    map[*catalog.Entry]inode
	sparse    map[*catalog.Entry]bool
	untrusted map[*catalog.Entry]bool
	// settled is from when any further change must give each of the other files another key.
	settled time.Time
}

type inode struct{ device, number uint64 }

func (r *refresh) newWalk(top string) *walk {
	return &walk{
		refresh: r, top: top, turns: make(chan struct{}, walkers),
		linked: map[*catalog.Entry]inode{}, sparse: map[*catalog.Entry]bool{}, untrusted: map[*catalog.Entry]bool{},
	}
}

func (w *walk) run(top *unix.Statx_t) (*tree, error) {
	root := &directory{path: w.top}
	if err := w.list(root); err != nil {
		return nil, sourceError(w.Source, err)
	}
	if w.entries.Load() > catalog.MaxEntries {
		return nil, errTooMany
	}
	if err := w.failure(); err != nil {
		return nil, err
	}
	t := newTree(entryOf("", top), root)
	share(t, func(e *catalog.Entry) (inode, bool) {
		id, linked := w.linked[e]
		return id, linked
	})
	clear(w.linked)
	return t, nil
}

// beside runs some work on a walker of its own, or on this goroutine if all are busy.
func (w *walk) beside(group *sync.WaitGroup, work func()) {
	select {
	case w.turns <- struct{}{}:
		group.Go(func() {
			defer func() { <-w.turns }()
			work()
		})
	default:
		work()
	}
}

// list returns when all below d has been listed. Its error concerns d itself.
func (w *walk) list(d *directory) error {
	if err := w.examineNames(d); err != nil {
		return err
	}
	var group sync.WaitGroup
	defer group.Wait()
	d.children = map[string]*directory{}
	for i := range d.entries {
		e := &d.entries[i]
		if !e.IsDir() {
			continue
		}
		child := &directory{path: d.pathOf(e.Name)}
		d.children[e.Name] = child
		w.beside(&group, func() {
			if err := w.list(child); err != nil {
				w.leaveOut(file{e, d}, err)
			}
		})
	}
	return nil
}

func (w *walk) examineNames(d *directory) error {
	if w.ctx.Err() != nil || w.entries.Load() > catalog.MaxEntries {
		return nil
	}
	// MooseFS and Lustre fetch attributes in bulk for the thread that has listed a directory.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	fd, err := open(d.path, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), d.path)
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return errors.Unwrap(err)
	}
	w.meter.Step()
	if w.entries.Add(int64(len(names))) > catalog.MaxEntries {
		return nil
	}
	slices.Sort(names)
	names = slices.Compact(names) // a directory that changes while it is read may show a name twice
	d.entries = make([]catalog.Entry, len(names))
	var group sync.WaitGroup
	defer group.Wait()
	for first := 0; first < len(names); first += namesAtOnce {
		last := min(first+namesAtOnce, len(names))
		examine := func() {
			for i := first; i < last && w.ctx.Err() == nil; i++ {
				d.entries[i].Name = names[i]
				w.examine(file{&d.entries[i], d}, fd, names[i])
			}
		}
		if last == len(names) {
			examine()
		} else {
			w.beside(&group, examine)
		}
	}
	return nil
}

// examine fills in an entry from the source, where it has a name relative to a directory.
func (w *walk) examine(f file, dir int, name string) {
	w.meter.Step()
	*f.Entry = catalog.Entry{Name: f.Name}
	if mover.IsTemporary(f.Name) {
		return
	}
	s, err := statAt(dir, name)
	if err != nil {
		w.leaveOut(f, err)
		return
	}
	*f.Entry = entryOf(f.Name, &s)
	switch {
	case !catalog.IsName(f.Name):
		err = fmt.Errorf("its name is above the limit of %d bytes; shorten it", catalog.MaxNameBytes)
	case f.IsFile():
		err = w.noteFile(f, &s)
	case f.IsLink():
		err = w.readLink(f)
	case !f.IsDir():
		f.Mode = 0
		w.meter.Skip(f.path(), "it is a socket, a pipe or a device")
	}
	if err != nil {
		w.leaveOut(f, err)
	}
}

func entryOf(name string, s *unix.Statx_t) catalog.Entry {
	return catalog.Entry{Name: name, Mode: uint32(s.Mode), GID: s.Gid, Seconds: s.Mtime.Sec, Nanoseconds: s.Mtime.Nsec}
}

var errTooLarge = errors.New("it is above the limit of 16TiB for a file in a data set; stage it with type=file")

func (w *walk) noteFile(f file, s *unix.Statx_t) error {
	if s.Size > catalog.MaxFileSize {
		return errTooLarge
	}
	f.Size = int64(s.Size)
	f.Key = keyOf(f.path(), s)
	settled := settledAt(s)
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.Nlink > 1 {
		w.linked[f.Entry] = inode{unix.Mkdev(s.Dev_major, s.Dev_minor), s.Ino}
	}
	if s.Blocks*512 < s.Size && s.Size > catalog.BlockSize {
		w.sparse[f.Entry] = true
	}
	if time.Until(settled) > longestSettling {
		w.untrusted[f.Entry] = true
	} else if settled.After(w.settled) {
		w.settled = settled
	}
	return nil
}

func settledAt(s *unix.Statx_t) time.Time {
	return mover.SettledAt(time.Unix(s.Ctime.Sec, int64(s.Ctime.Nsec)))
}

func (w *walk) readLink(f file) error {
	text, err := os.Readlink(f.path())
	if err != nil {
		return errors.Unwrap(err)
	}
	f.Link = mover.LinkInCopy(w.top, f.dir.path, text)
	if len(f.Link) > catalog.MaxLinkBytes {
		return unix.ENAMETOOLONG
	}
	return nil
}

// leaveOut fails the refresh, unless the entry has only vanished, as temporary files do.
func (w *walk) leaveOut(f file, err error) {
	f.Mode = 0
	if errors.Is(err, unix.ENOENT) {
		w.meter.Warn(f.path(), "it vanished before it could be read")
	} else {
		w.meter.Fail(f.path(), err)
	}
}
