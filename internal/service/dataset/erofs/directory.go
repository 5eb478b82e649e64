package erofs

import (
	"slices"
	"strings"

	"dataaccelerator/internal/service/dataset/catalog"
)

type directory struct {
	inode
	parent int
}

func newDirectory(e *catalog.Entry, parent int) directory {
	return directory{inode{layout: layoutPlain, names: 2, attributes: attributesOf(e)}, parent}
}

// A name is one entry of a directory.
type name struct {
	text  string
	inode uint64
	kind  byte
}

func (w *writer) directoryInode(number int) uint64 {
	return uint64(headSize(len(w.packs))+int64(number)*inodeSize) / inodeUnit
}

// finishDirectoriesBefore writes the names of the current directory, and of the empty ones that follow it.
func (w *writer) finishDirectoriesBefore(next int) {
	for ; w.current < next; w.current++ {
		d := &w.directories[w.current]
		names := append(w.names, name{".", w.directoryInode(w.current), typeDir}, name{"..", w.directoryInode(d.parent), typeDir})
		// The kernel searches by halves, and some names sort before the dots.
		slices.SortFunc(names, func(a, b name) int { return strings.Compare(a.text, b.text) })
		w.names = names[:0]

		w.align(blockSize)
		start := w.offset
		for len(names) > 0 {
			w.align(blockSize)
			names = names[w.writeNames(names):]
		}
		d.data = uint32(start / blockSize)
		d.size = w.offset - start
		// Zeros end the last name for a reader that goes by whole blocks.
		w.align(blockSize)
	}
}

// writeNames writes as many as fit in a block, and returns their number.
func (w *writer) writeNames(names []name) (count int) {
	for size := 0; count < len(names) && size+direntSize+len(names[count].text) <= blockSize; count++ {
		size += direntSize + len(names[count].text)
	}
	textOffset := count * direntSize
	for _, n := range names[:count] {
		var dirent [direntSize]byte
		le.PutUint64(dirent[0:], n.inode)
		le.PutUint16(dirent[8:], uint16(textOffset))
		dirent[10] = n.kind
		w.write(dirent[:])
		textOffset += len(n.text)
	}
	for _, n := range names[:count] {
		w.write([]byte(n.text))
	}
	return count
}
