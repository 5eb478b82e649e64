package mover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Stream is a source that is no file or directory, such as the members of an archive.
// The leading host reads it once, in order. A retry reads and writes all of it again.
type Stream interface {
	// Entries yields what to write. A later entry replaces an earlier file of the same path.
	// An error counts as a failure, of the entry that comes with it if that has a Path.
	Entries(ctx context.Context) iter.Seq2[Entry, error]
}

// An Entry is one file, directory or symbolic link of a Stream.
type Entry struct {
	// Path is relative to the item's destination, which is ".". Missing parents are created.
	// A path that leaves the destination fails, as does one that leads through a symbolic link.
	Path string
	// Mode has the type and permissions. Setuid and setgid bits are dropped, and the copy has the user's group.
	Mode    fs.FileMode
	ModTime time.Time
	// Content is a file's. It is read before the next entry is asked for.
	Content io.Reader
	// Size is the length of Content, or negative if that is not known until it ends.
	Size int64
	// Link is a symbolic link's text, which is copied as it is.
	Link string
	// HardLink, if set, is the Path of an earlier entry of which this is another name.
	HardLink string
}

// streamItem gives an item with a Stream the status that its Kind stands for.
func streamItem(item Item) resolvedItem {
	p := resolvedItem{source: item.Source, stream: item.Stream, status: status{mode: unix.S_IFDIR}}
	if item.Kind == File {
		p.status.mode = unix.S_IFREG
	}
	return p
}

// A streamCopy writes the entries of one Stream.
type streamCopy struct {
	*copier
	item resolvedItem
	// above is the directory that holds the item's destination.
	above *directory
	// directories holds all that have been entered, by Entry.Path. Any of them may get more entries until the end.
	directories map[string]*directory
	// waiting holds the files that wait for syncfs, by Entry.Path.
	waiting map[string]*output
}

func (c *copier) beginStream(p resolvedItem) error {
	t := &tree{streamed: true, inbound: c.View.bufferOf(p.destination) != ""}
	if c.RoundTrip != nil {
		t.guarded = c.RoundTrip.Out
		if !t.guarded && !t.inbound {
			return leavesBufferError(p.destination)
		}
	}
	if t.guarded && p.status.is(unix.S_IFDIR) {
		// Only a listing can show which names central storage would take for one.
		return errors.New("a stream can be staged out only as one file")
	}
	above, err := c.enterParent(filepath.Dir(p.destination), t.inbound)
	if err != nil {
		return err
	}
	above.tree = t
	s := &streamCopy{copier: c, item: p, above: above, directories: map[string]*directory{}, waiting: map[string]*output{}}
	c.walk(s.run)
	return nil
}

func (s *streamCopy) run() {
	whole := true
	for e, err := range s.item.stream.Entries(s.ctx) {
		whole = whole && err == nil
		if s.stopped() {
			break
		}
		if err == nil {
			err = s.write(e)
		}
		if err != nil {
			s.fail(s.nameOf(e.Path), err)
		}
		s.tally.step()
	}
	s.publishWaiting()
	for _, d := range s.directories {
		d.unlisted = !whole || s.stopped() // a retry may yet bring its rights
		s.release(d)
	}
	s.release(s.above)
}

// nameOf returns what messages call an entry.
func (s *streamCopy) nameOf(path string) string {
	if path == "" || path == "." {
		return s.item.source
	}
	return join(s.item.source, path)
}

func (s *streamCopy) write(e Entry) error {
	path := filepath.Clean(e.Path)
	names := strings.Split(path, "/")
	source := s.statusOf(e)
	switch {
	case !filepath.IsLocal(path):
		return errors.New("it leads out of the destination")
	case len(names) > maxDepth:
		return fmt.Errorf("it lies more than %d directories deep", maxDepth)
	case path == "." && !source.is(s.item.status.mode), path != "." && s.item.status.is(unix.S_IFREG):
		return errors.New("it does not fit the type of the destination")
	case slices.ContainsFunc(names, IsTemporary):
		s.tally.skip(s.nameOf(path), temporaryNamesAreKept)
		return nil
	case s.skipSpecial(s.nameOf(path), source):
		return nil
	case source.is(unix.S_IFDIR):
		_, err := s.enter(path, &source)
		return err
	}
	return s.writeFile(path, source, e)
}

func (s *streamCopy) statusOf(e Entry) status {
	st := status{uid: s.user.uid, gid: s.user.gid, mode: uint32(e.Mode.Perm())}
	st.mtime = unix.Timespec{Sec: e.ModTime.Unix(), Nsec: int64(e.ModTime.Nanosecond())}
	if e.ModTime.IsZero() {
		st.mtime = unix.NsecToTimespec(time.Now().UnixNano())
	}
	if e.Mode&fs.ModeSticky != 0 {
		st.mode |= unix.S_ISVTX
	}
	switch e.Mode.Type() {
	case 0:
		st.mode |= unix.S_IFREG
		st.size = max(e.Size, 0)
	case fs.ModeDir:
		st.mode |= unix.S_IFDIR
	case fs.ModeSymlink:
		st.mode |= unix.S_IFLNK
	case fs.ModeNamedPipe:
		st.mode |= unix.S_IFIFO
	case fs.ModeSocket:
		st.mode |= unix.S_IFSOCK
	default:
		st.mode |= unix.S_IFCHR
	}
	return st
}

// parentOf returns the directory that holds a path, and the path's name in it.
func (s *streamCopy) parentOf(path string) (parent *directory, name string, err error) {
	if s.waiting[path] != nil || len(s.waiting) == localBatchFiles {
		s.publishWaiting()
	}
	if path == "." {
		return s.above, filepath.Base(s.item.destination), nil
	}
	parent, err = s.enter(filepath.Dir(path), nil)
	return parent, filepath.Base(path), err
}

// enter returns the directory for a path, and makes it if it is missing. Its source is nil if only an entry below it has come.
func (s *streamCopy) enter(path string, source *status) (*directory, error) {
	if d := s.directories[path]; d != nil {
		if source == nil {
			return d, nil
		}
		d.status = *source
		if earlier := s.journal.directories[d.final]; d.created || (earlier.created && !earlier.closed) {
			return d, s.prepareDirectory(d, d.parent.inheritance, false)
		}
		return d, nil // an existing directory keeps its rights
	}
	parent, name, err := s.parentOf(path)
	if err != nil {
		return nil, err
	}
	d := &directory{parent: parent, source: s.nameOf(path), tree: parent.tree, fileSystem: parent.fileSystem}
	d.path = join(parent.path, name)
	d.final = d.path
	if source != nil {
		d.status = *source
	} else {
		invented := s.user.inventedRights(parent.inheritance)
		d.status = status{mode: unix.S_IFDIR | invented.Mode, gid: invented.GID, mtime: unix.Timespec{Nsec: unix.UTIME_OMIT}}
	}
	// The link may be an earlier entry, and could lead anywhere that the user can write.
	existing, err := lstat(d.path)
	switch {
	case err != nil:
		err = s.makeDirectory(d, parent.inheritance)
	case existing.is(unix.S_IFLNK):
		err = fmt.Errorf("%q is a symbolic link, which is not followed; move it away", d.final)
	default:
		_, err = s.useExisting(d, parent.inheritance)
	}
	if err != nil {
		return nil, err
	}
	parent.pending.Add(1)
	s.directories[path] = d
	return d, nil
}

// writeFile writes a file or link. It returns only the errors that copyAndCount does not record.
func (s *streamCopy) writeFile(path string, source status, e Entry) error {
	dir, name, err := s.parentOf(path)
	if err != nil {
		return err
	}
	w := worker{copier: s.copier}
	if source.is(unix.S_IFREG) {
		w.content = &e
	}
	w.to, err = openDirectory(dir.path, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return failed("open", dir.final, err)
	}
	defer unix.Close(w.to)
	o := &output{dir: dir, entry: entry{source: name, name: name, status: source, text: e.Link, target: e.Link, tree: dir.tree}}
	if dir == s.above {
		o.source = s.item.source
	}
	s.tally.found(o.bytes())
	if w.copyAndCount(o) {
		s.waiting[path] = o
	}
	return nil
}

func (s *streamCopy) publishWaiting() {
	for _, o := range s.waiting {
		o.dir.fileSystem.dirty.Store(true)
	}
	_ = s.fileSystems.flush() // each file checks its own file system for an error when it is published
	for _, o := range s.waiting {
		s.publish(o)
	}
	clear(s.waiting)
	s.writeRecords()
}
