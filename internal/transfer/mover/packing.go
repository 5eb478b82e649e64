package mover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// These bound how far reading runs ahead of the archive, and so the memory.
const (
	membersAhead = 4096
	heldAhead    = 32 << 20
)

// A packing turns a directory into entries. It reads small files ahead, side by side, and hands them over in order.
type packing struct {
	*copier
	// ctx also ends when the entries are no longer wanted.
	ctx  context.Context
	tree *packedTree
	step func()
	// hardLinks means that a file's further names need no content. The first are in firstNames.
	hardLinks  bool
	firstNames map[inode]firstName

	// digest and access are of the members so far. Access is what an archive of them may allow.
	digest uint64
	access rights
	// hasFiles means that some member is no directory.
	hasFiles bool
}

type firstName struct {
	path   string
	digest uint64
	mode   uint32
}

// A packedMember is a file, link or directory on its way into an archive.
type packedMember struct {
	entry
	dir  *directory
	path string
	// counted is what it has added to the bytes found, and held what it has of heldAhead.
	counted, held int64

	// ready is closed when the rest is filled in, unless the file is too large to be read ahead.
	ready   chan struct{}
	rights  rights
	content io.Reader
	digest  uint64
	err     error
}

func (c *copier) newPacking(ctx context.Context, t *packedTree) *packing {
	return &packing{copier: c, ctx: ctx, tree: t, step: c.tally.step, firstNames: map[inode]firstName{}}
}

// each hands every member to add, and ends at the first failure. A packing can do that once.
func (p *packing) each(add func(Entry) error) (err error) {
	var stop context.CancelFunc
	p.ctx, stop = context.WithCancel(p.ctx)
	defer stop()
	queue := make(chan *packedMember, membersAhead)
	memory := semaphore.NewWeighted(heldAhead)
	var walkErr error
	go func() {
		defer close(queue)
		walkErr = p.readAhead(queue, memory)
	}()
	for m := range queue {
		<-m.ready
		if err == nil {
			err = p.add(m, add)
		}
		if err != nil {
			stop()
		}
		memory.Release(m.held)
		p.tally.foundBytes.Add(-m.counted) // the archive's own bytes take their place
	}
	// The walk ends far ahead of the reading, so only now is it known that the source has lasted.
	return cmp.Or(err, walkErr, p.tree.checkPresent())
}

func (p *packing) readAhead(queue chan<- *packedMember, memory *semaphore.Weighted) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	work := make(chan *packedMember, membersAhead)
	defer close(work)
	for range p.readersOf(&directory{source: p.tree.source, status: p.tree.status}) {
		readers.Go(func() {
			for m := range work {
				m.err = p.prepare(m)
				p.step()
				close(m.ready)
			}
		})
	}
	return p.walk(func(d *directory, e entry, path string) error {
		m := &packedMember{entry: e, dir: d, path: filepath.Clean(path), counted: e.bytes(), ready: make(chan struct{})}
		if m.counted <= heldBytes {
			m.held = m.counted
		}
		if memory.Acquire(p.ctx, m.held) != nil {
			return errStopped
		}
		p.tally.foundBytes.Add(m.counted)
		work <- m
		queue <- m
		return nil
	})
}

// prepare reads a directory's rights, or the whole of a small file.
func (p *packing) prepare(m *packedMember) (err error) {
	switch {
	case p.ctx.Err() != nil:
		return errStopped
	case m.status.is(unix.S_IFLNK):
		m.digest = digestOfLink(m.text)
		return nil
	case m.status.is(unix.S_IFDIR):
		m.digest = directoryDigest
		return p.readDirectoryRights(m)
	case m.counted > heldBytes:
		return nil
	}
	for range attempts {
		err = p.readFile(m, func(content io.Reader) error {
			if m.status.size > heldBytes {
				return nil // it has grown, and is read in its turn
			}
			data := make([]byte, m.status.size)
			_, err := io.ReadFull(content, data)
			m.content = bytes.NewReader(data)
			return err
		})
		if !errors.Is(err, errChanged) {
			break
		}
		m.content = nil
	}
	return err
}

func (p *packing) readDirectoryRights(m *packedMember) error {
	if top := p.View.bufferOf(m.source); top != "" && m.source == join(top, model.StripedDir) {
		// Its mode is ours and not the user's, so it is like any directory that we invent.
		m.rights = p.user.inventedRights(inheritance{GID: p.user.gid})
		return nil
	}
	fd, err := openDirectory(m.source, unix.O_RDONLY|unix.O_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return errVanished
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	source, err := readAttributes(fd, m.status, p.fileSystems.of(m.status.device, m.source))
	m.rights = source.rights
	return err
}

// add hands one member over.
func (p *packing) add(m *packedMember, add func(Entry) error) error {
	p.step()
	err := m.err
	first, linked := p.firstNames[m.status.inode]
	linked = linked && m.status.is(unix.S_IFREG)
	switch {
	case p.ctx.Err() != nil:
		return errStopped
	case err != nil:
	case linked:
		m.digest, m.rights = first.digest, rights{GID: m.status.gid, Mode: first.mode}
		e := m.entryWith(nil)
		e.HardLink, e.Size = first.path, 0
		err = add(e)
	case m.status.is(unix.S_IFREG) && m.content == nil:
		err = p.readFile(m, func(content io.Reader) error { return add(m.entryWith(content)) })
	default:
		err = add(m.entryWith(m.content))
	}
	source := m.dir.sourceOf(m.entry)
	if errors.Is(err, errVanished) && m.path != "." {
		p.failUnlessVanished(m.dir, source, err)
		return p.tree.checkPresent() // it may be back by the end
	} else if err != nil {
		return failed("pack", source, err)
	}
	if p.hardLinks && !linked && m.status.linked && m.status.is(unix.S_IFREG) {
		p.firstNames[m.status.inode] = firstName{m.path, m.digest, m.rights.withoutACL().Mode}
	}
	p.digest += digestOfMember(pathKey(m.path), m.digest)
	p.hasFiles = p.hasFiles || !m.status.is(unix.S_IFDIR)
	p.narrowAccess(m)
	if p.tree.observe != nil {
		p.tree.observe(m)
	}
	return nil
}

func (m *packedMember) entryWith(content io.Reader) Entry {
	// An archive holds no ACLs, and a mode alone must not give more.
	mode := m.rights.withoutACL().Mode
	e := Entry{
		Path: m.path, Mode: fs.FileMode(mode).Perm(), ModTime: time.Unix(m.status.mtime.Unix()), UID: m.status.uid, GID: m.status.gid,
		Content: content, Size: m.bytes(), Link: m.target,
	}
	if mode&unix.S_ISVTX != 0 {
		e.Mode |= fs.ModeSticky
	}
	if m.status.is(unix.S_IFDIR) {
		e.Mode |= fs.ModeDir
	} else if m.status.is(unix.S_IFLNK) {
		e.Mode = fs.ModeSymlink | fs.ModePerm
	}
	return e
}

// narrowAccess takes from the archive whatever a member withholds. Whoever can read or write the archive can do so to all of them.
func (p *packing) narrowAccess(m *packedMember) {
	if m.path == "." {
		p.access = rights{GID: m.rights.GID, Mode: 0o600 | 0o066&^p.user.umask}
	}
	if m.status.is(unix.S_IFLNK) {
		return
	}
	r := m.rights.withoutACL().inGroup(p.access.GID)
	allowed := func(bits uint32) uint32 {
		if m.status.is(unix.S_IFDIR) && bits&1 == 0 {
			return 0
		}
		return bits
	}
	p.access = p.access.limited(allowed(r.group()), allowed(r.other()))
}
