package erofs

import (
	"encoding/binary"

	"dataaccelerator/internal/service/dataset/catalog"
)

// These are the kernel's, from fs/erofs/erofs_fs.h. All numbers are little-endian.
const (
	blockSize = catalog.BlockSize
	blockBits = 12

	superblockOffset = 1024
	superblockSize   = 128
	magic            = 0xe0f5e1e2
	featureChunks    = 0x4
	featureDevices   = 0x8
	deviceSlotSize   = 128

	// An inode's number is its offset in these units.
	inodeUnit = 32
	inodeSize = 64

	layoutPlain   = 0
	layoutInline  = 2
	layoutChunked = 4

	chunkHasDevice = 0x20
	chunkSize      = 8
	hole           = 1<<32 - 1

	direntSize = 12
	typeFile   = 1
	typeDir    = 2
	typeLink   = 7
)

var le = binary.LittleEndian

// An inode is the extended kind, since only that has a time of its own.
type inode struct {
	layout uint16
	size   int64
	// data is the first block of a plain inode, and the format of a chunked one.
	data  uint32
	names uint32
	attributes
}

type attributes struct {
	seconds                int64
	nanoseconds, mode, gid uint32
}

func attributesOf(e *catalog.Entry) attributes {
	return attributes{e.Seconds, e.Nanoseconds, e.Mode, e.GID}
}

func (i inode) encode(serial, uid uint32) []byte {
	b := make([]byte, inodeSize)
	le.PutUint16(b[0:], i.layout<<1|1)
	le.PutUint16(b[4:], uint16(i.mode))
	le.PutUint64(b[8:], uint64(i.size))
	le.PutUint32(b[16:], i.data)
	le.PutUint32(b[20:], serial)
	le.PutUint32(b[24:], uid)
	le.PutUint32(b[28:], i.gid)
	le.PutUint64(b[32:], uint64(i.seconds))
	le.PutUint32(b[40:], i.nanoseconds)
	le.PutUint32(b[44:], i.names)
	return b
}

// encodeHead returns all that precedes the inodes: the superblock, and a slot for each pack.
func encodeHead(packs []uint32, root uint64, inodes uint32, blocks int64) []byte {
	b := make([]byte, headSize(len(packs)))
	super := b[superblockOffset:]
	le.PutUint32(super[0:], magic)
	super[12] = blockBits
	le.PutUint16(super[14:], uint16(root))
	le.PutUint64(super[16:], uint64(inodes))
	le.PutUint32(super[36:], uint32(blocks))
	le.PutUint32(super[80:], featureChunks|featureDevices)
	le.PutUint16(super[86:], uint16(len(packs)))
	le.PutUint16(super[88:], (superblockOffset+superblockSize)/deviceSlotSize)
	for i, size := range packs {
		le.PutUint32(super[superblockSize+i*deviceSlotSize+64:], size)
	}
	return b
}

func headSize(packs int) int64 {
	return int64(superblockOffset + superblockSize + packs*deviceSlotSize)
}
