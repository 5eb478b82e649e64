package refresh

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/internal/transfer/archive"
	"dataaccelerator/internal/transfer/mover"
)

// An unpacking reads an archive from end to end, straight into packs.
type unpacking struct {
	*refresh
	archive *archive.Reader
	members *members
	base    *base
	// source is the key of the archive.
	source catalog.Key
	// written is what the new version has taken so far, and total what it would in an empty volume.
	written, total int64

	buffer []byte
	pieces []piece
	// owners holds the file of each piece in the buffer.
	owners []*catalog.Entry
}

func (r *refresh) fromArchive(path string, s *unix.Statx_t, versions []store.Version) (v store.Version, _ error) {
	key := keyOf(path, s)
	if v, found := r.current(versions, hex.EncodeToString(key[:])); found {
		return v, nil
	}
	u := &unpacking{refresh: r, members: newMembers(s), source: key, buffer: r.fetcher.takeBuffer()}
	if settling := time.Until(settledAt(s)); settling > longestSettling {
		u.source = hashKey(time.Now().String()) // its times prove nothing, so the next refresh reads it again
	} else {
		wait.Sleep(r.ctx, settling)
	}
	// A guest gets what another user has unpacked on the strength of opening it, so no other file may stand in.
	fd, err := open(path, 0)
	if err != nil {
		return v, sourceError(r.Source, err)
	}
	defer unix.Close(fd)
	u.archive, err = archive.Open(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return v, sourceError(r.Source, err)
	}
	defer u.archive.Close()
	source := hex.EncodeToString(u.source[:])
	t, err := u.run(versions, source)
	if now, statErr := statAt(fd, ""); statErr != nil || keyOf(path, &now) != key {
		err = sourceError(r.Source, cmp.Or(statErr, errChanged))
	}
	if err != nil {
		return v, err
	}
	return r.commit(t, source)
}

func (u *unpacking) run(versions []store.Version, source string) (_ *tree, err error) {
	u.base, err = u.loadBase(versions)
	if err != nil {
		return nil, err
	}
	// Another user has unpacked this very archive, and this one has been able to open it.
	if len(versions) > 0 && versions[0].Source == source && len(u.base.files) > 0 {
		return u.copyOf(versions[0])
	}
	u.packs.chooseLeaving(0)
	for member, err := range u.archive.Entries(u.ctx) {
		if err == nil {
			err = u.add(member)
		}
		if err != nil {
			return nil, sourceError(filepath.Clean(u.Source+"/"+member.Path), err)
		}
	}
	if err := errors.Join(u.flush(), u.failure()); err != nil {
		return nil, err
	}
	return u.members.tree(), nil
}

// copyOf returns the tree of the version that is the base.
func (u *unpacking) copyOf(v store.Version) (*tree, error) {
	file, err := u.Store.Open(v.CatalogFile())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := catalog.NewReader(file)
	if err != nil {
		return nil, err
	}
	t := &tree{top: entries.Top}
	for range entries.Directories {
		t.directories = append(t.directories, new(directory))
	}
	err = entries.Each(func(parent int, e *catalog.Entry) error {
		e.Extents, _ = u.base.find(e.Key) // the base has the packs' numbers right
		t.directories[parent].entries = append(t.directories[parent].entries, *e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.tidy()
	return t, u.reserveFor(t, 0, 0, 0)
}

func (u *unpacking) add(member mover.Entry) error {
	u.meter.Step()
	path := filepath.Clean(member.Path)
	if member.HardLink != "" {
		return u.members.link(path, member.HardLink)
	}
	e := u.members.entryFor(member)
	if e == nil {
		u.meter.Skip(u.Source+"/"+path, "it is a socket, a pipe or a device")
		return nil
	}
	if err := u.members.add(path, e); err != nil {
		return err
	}
	cost := costOf(e) + int64(2*len(path))
	u.written += cost
	u.total += cost
	if !e.IsFile() {
		return nil
	}
	u.meter.Found(e.Size)
	e.Key = hashKey(string(u.source[:]), uint64(u.members.count))
	for offset := int64(0); offset < e.Size; offset += pieceBytes {
		if err := u.addPiece(path, e, piece{Size: e.Size, Offset: offset}, member.Content); err != nil {
			return err
		}
	}
	// A format that has a checksum compares it when a member is read past its end.
	if _, err := io.Copy(io.Discard, member.Content); err != nil {
		return err
	}
	u.meter.Moved(1, 0)
	return nil
}

func (u *unpacking) addPiece(path string, e *catalog.Entry, p piece, content io.Reader) error {
	size := int(padded(p.length()))
	if len(u.buffer)+size > pieceBytes {
		if err := u.flush(); err != nil {
			return err
		}
	}
	data := u.buffer[len(u.buffer):][:size]
	clear(data[p.length():])
	if _, err := io.ReadFull(content, data[:p.length()]); err != nil {
		return err
	}
	u.meter.Moved(0, p.length())
	if err := u.meter.Wait(u.ctx, int(p.length())); err != nil {
		return err
	}
	if e.Size <= pieceBytes && u.reuse(path, e, data) {
		return nil
	}
	u.buffer = u.buffer[:len(u.buffer)+size]
	u.pieces, u.owners = append(u.pieces, p), append(u.owners, e)
	return nil
}

// reuse gives a file of one piece a key from its contents, and reports whether the last version has those.
func (u *unpacking) reuse(path string, e *catalog.Entry, data []byte) bool {
	sum := xxh3.Hash128(data)
	e.Key = hashKey(path, sum.Hi, sum.Lo, uint64(e.Size), uint64(e.Mode), uint64(e.Seconds), uint64(e.Nanoseconds))
	extents, found := u.base.find(e.Key)
	if !found || slices.ContainsFunc(extents, func(x catalog.Extent) bool { return u.packs.leaving[x.Pack] }) {
		return false
	}
	e.Extents = slices.Clone(extents) // an archive may have the same member twice
	u.total += u.footprint(int64(len(data)))
	return true
}

func (u *unpacking) flush() error {
	results := slices.Repeat([]placed{{Done: true}}, len(u.pieces))
	data := squeeze(u.pieces, results, u.buffer)
	u.written += u.footprint(int64(len(data)))
	u.total += u.footprint(int64(len(data)))
	if err := u.reserve(u.need()); err != nil {
		return err
	}
	p, err := u.place(results, data)
	if err != nil {
		return fmt.Errorf("store it: %w", err)
	}
	for i, e := range u.owners {
		e.Extents = append(e.Extents, u.packs.enter(p.Pack, p.Pieces[i].Extents)...)
	}
	u.buffer, u.pieces, u.owners = u.buffer[:0], u.pieces[:0], u.owners[:0]
	return nil
}

// mostGuessed bounds a guess by what is certain, since the start of an archive may compress far better than the rest.
const mostGuessed = 4

// need guesses the whole from the part that has been read, so that the volume grows in few steps.
func (u *unpacking) need() model.RoomNeed {
	read, size := u.archive.Position()
	guess := int64(float64(u.written) * float64(size) / float64(max(read, 1)))
	guess = min(guess+guess/16, max(mostGuessed*u.written, size))
	return model.RoomNeed{Least: withMargin(u.stored + u.written), Likely: withMargin(u.stored + guess), Afresh: withMargin(u.total)}
}
