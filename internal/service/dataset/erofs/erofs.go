// Package erofs turns a catalog into the index of an EROFS file system, whose extra devices are the packs.
// Linux mounts that from 5.16 on.
//
// The index has the superblock, a table of all directories' inodes, and then, directory by directory, the other
// inodes and the names. It is written in one pass, and only the names of one directory are in memory at a time.
package erofs

import (
	"bufio"
	"fmt"
	"io"
	"math/bits"

	"dataaccelerator/internal/service/dataset/catalog"
)

// MaxPacks keeps the first inode's number within the 16 bits that the superblock has for it.
const MaxPacks = 4096

const (
	// largestChunk is 1 GiB, in blocks. Older kernels compute a chunk's size in 32 bits.
	largestChunk = 1 << 18
	// MaxChunks is how many pieces of equal size one file may have.
	MaxChunks = 1 << 20
)

type writer struct {
	out *bufio.Writer
	// offset is where out has got to.
	offset int64
	packs  []uint32
	owner  uint32
	inodes uint32

	directories []directory
	// current is the number of the directory that names are being gathered for.
	current int
	names   []name
	// shared holds the inode of each file that has several names.
	shared []uint64
}

// Write builds an index in which all files belong to one user. Packs holds the size of each, in blocks.
func Write(to io.WriterAt, from *catalog.Reader, packs []uint32, owner uint32) error {
	if len(packs) > MaxPacks {
		return fmt.Errorf("%d packs are above the limit of %d", len(packs), MaxPacks)
	}
	w := &writer{packs: packs, owner: owner, offset: headSize(len(packs)) + int64(from.Directories)*inodeSize}
	w.out = bufio.NewWriterSize(io.NewOffsetWriter(to, w.offset), 1<<20)
	w.directories = []directory{newDirectory(&from.Top, 0)}
	if err := from.Each(w.add); err != nil {
		return err
	}
	w.finishDirectoriesBefore(from.Directories)
	w.align(blockSize)
	if err := w.out.Flush(); err != nil {
		return err
	}
	w.out.Reset(io.NewOffsetWriter(to, 0))
	w.write(encodeHead(packs, w.directoryInode(0), w.inodes+uint32(len(w.directories)), w.offset/blockSize))
	for _, d := range w.directories {
		w.writeInode(d.inode)
	}
	return w.out.Flush()
}

func (w *writer) add(parent int, e *catalog.Entry) (err error) {
	w.finishDirectoriesBefore(parent)
	n := name{text: e.Name, kind: typeFile}
	switch {
	case e.IsDir():
		n.kind = typeDir
		n.inode = w.directoryInode(len(w.directories))
		w.directories = append(w.directories, newDirectory(e, parent))
		w.directories[parent].names++
	case e.IsLink():
		n.kind = typeLink
		n.inode = w.writeLink(e)
	case e.Shared > 0 && int(e.Shared) <= len(w.shared):
		n.inode = w.shared[e.Shared-1]
	default:
		n.inode, err = w.writeFile(e)
		if e.Shared > 0 {
			w.shared = append(w.shared, n.inode)
		}
	}
	w.names = append(w.names, n)
	return err
}

func (w *writer) writeFile(e *catalog.Entry) (uint64, error) {
	for _, x := range e.Extents {
		if int(x.Pack) >= len(w.packs) || int64(x.At)+int64(x.Blocks) > int64(w.packs[x.Pack]) {
			return 0, fmt.Errorf("%w: %q lies outside the packs", catalog.ErrInvalid, e.Name)
		}
	}
	i := inode{size: e.Size, names: max(e.Names, 1), attributes: attributesOf(e)}
	if e.Size == 0 {
		return w.writeInode(i), nil
	}
	blocks, chunk := catalog.Blocks(e.Size), chunkBlocks(e)
	if blocks > chunk*MaxChunks {
		return 0, fmt.Errorf("%w: %q has too many pieces", catalog.ErrInvalid, e.Name)
	}
	i.layout = layoutChunked
	i.data = chunkHasDevice | uint32(bits.TrailingZeros64(uint64(chunk)))
	number := w.writeInode(i)
	left := e.Extents
	for start := int64(0); start < blocks; start += chunk {
		for len(left) > 0 && left[0].End() <= start*blockSize {
			left = left[1:]
		}
		var place [chunkSize]byte
		le.PutUint32(place[4:], hole)
		if len(left) > 0 && int64(left[0].Start) <= start {
			le.PutUint16(place[2:], uint16(left[0].Pack+1))
			le.PutUint32(place[4:], left[0].At+uint32(start)-left[0].Start)
		}
		w.write(place[:])
	}
	return number, nil
}

// chunkBlocks returns the largest power of two at whose multiples all of a file's extents begin and end.
func chunkBlocks(e *catalog.Entry) int64 {
	blocks := catalog.Blocks(e.Size)
	edges := min(int64(1)<<bits.Len64(uint64(blocks-1)), largestChunk)
	for _, x := range e.Extents {
		edges |= int64(x.Start)
		if end := x.End() / blockSize; end < blocks {
			edges |= end
		}
	}
	return edges & -edges
}

// writeLink puts the text right after the inode if both fit in a block, which they may not cross.
func (w *writer) writeLink(e *catalog.Entry) uint64 {
	i := inode{layout: layoutInline, size: int64(len(e.Link)), names: 1, attributes: attributesOf(e)}
	w.align(inodeUnit)
	if w.offset%blockSize+inodeSize+i.size > blockSize {
		w.align(blockSize)
	}
	if inodeSize+i.size > blockSize {
		i.layout = layoutPlain
		i.data = uint32(w.offset / blockSize)
		w.write([]byte(e.Link))
		return w.writeInode(i)
	}
	number := w.writeInode(i)
	w.write([]byte(e.Link))
	return number
}

func (w *writer) writeInode(i inode) (number uint64) {
	w.align(inodeUnit)
	number = uint64(w.offset / inodeUnit)
	w.inodes++
	w.write(i.encode(w.inodes, w.owner))
	return number
}

var zeros [blockSize]byte

func (w *writer) align(unit int64) { w.write(zeros[:(unit-w.offset%unit)%unit]) }

func (w *writer) write(b []byte) {
	_, _ = w.out.Write(b) // Flush returns the first error
	w.offset += int64(len(b))
}
