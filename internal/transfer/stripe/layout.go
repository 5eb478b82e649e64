package stripe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// These follow lustre_user.h, in which Lustre 2.15 and 2.17 agree. User space sees the structures in the host's byte order.
const (
	magicPlain     = 0x0BD10BD0 // lov_user_md_v1
	magicPool      = 0x0BD30BD0 // lov_user_md_v3
	magicSpecific  = 0x0BD50BD0 // lov_user_md_v3, followed by chosen OSTs
	magicComposite = 0x0BD60BD0 // lov_comp_md_v1

	plainBytes, poolBytes   = 32, 48
	headerBytes, entryBytes = 32, 48

	// patternState are the bits of a pattern that tell of the old file's data, such as that HSM has released them.
	patternState = 0xffff0000
	// chosenFlags are the flags of a component that a user chooses: preferred for reading, for writing, and self-extending.
	// The others, such as "instantiated" and "stale", tell of the old file's data.
	chosenFlags = 0x2 | 0x4 | 0x40
	// anyOST leaves the first OST to the server. In a layout that was read from a file, 2.15 has a generation in that field.
	anyOST = 0xffff
	// builtIn is the sequence number that marks a default which the server made up from its own settings.
	builtIn = math.MaxUint64
)

var order = binary.NativeEndian

// A layout is what a new file can take over from an old one. It names no objects.
type layout struct {
	// composite layouts are the progressive and mirrored ones, and those with data on the MDT. Others have one component.
	composite  bool
	components []component
}

type component struct {
	// start, end and flags apply only in a composite layout.
	start, end uint64
	flags      uint32

	pattern     uint32
	stripeBytes uint32
	stripes     uint16
	pool        [16]byte

	// pinned and builtIn have a meaning only in a directory's default.
	pinned, builtIn bool
}

var errDamaged = errors.New("its layout is cut short")

func decode(b []byte) (*layout, error) {
	if len(b) < headerBytes || order.Uint32(b) != magicComposite {
		c, err := decodeComponent(b)
		if err != nil {
			return nil, err
		}
		return &layout{components: []component{c}}, nil
	}
	count := int(order.Uint16(b[14:]))
	if count == 0 || len(b) < headerBytes+count*entryBytes {
		return nil, errDamaged
	}
	l := &layout{composite: true}
	for i := range count {
		entry := b[headerBytes+i*entryBytes:]
		offset := uint64(order.Uint32(entry[24:]))
		if offset > uint64(len(b)) {
			return nil, errDamaged
		}
		c, err := decodeComponent(b[offset:])
		if err != nil {
			return nil, err
		}
		c.flags = order.Uint32(entry[4:]) & chosenFlags
		c.start, c.end = order.Uint64(entry[8:]), order.Uint64(entry[16:])
		l.components = append(l.components, c)
	}
	if l.components[0].start != 0 {
		return nil, errors.New("its layout does not begin at the first byte")
	}
	return l, nil
}

func decodeComponent(b []byte) (c component, err error) {
	if len(b) < plainBytes {
		return c, errDamaged
	}
	magic := order.Uint32(b)
	switch {
	case magic == magicPlain:
	case magic != magicPool && magic != magicSpecific:
		return c, fmt.Errorf("its layout is of the unknown kind %#x", magic)
	case len(b) < poolBytes:
		return c, errDamaged
	default:
		copy(c.pool[:len(c.pool)-1], b[plainBytes:])
	}
	c.pattern = order.Uint32(b[4:]) &^ patternState
	c.stripeBytes = order.Uint32(b[24:])
	c.stripes = order.Uint16(b[28:])
	c.pinned = magic == magicSpecific
	c.builtIn = order.Uint64(b[16:]) == builtIn
	return c, nil
}

// encode returns the layout as a request, such as lfs setstripe would make.
func (l *layout) encode() []byte {
	if !l.composite {
		return l.components[0].encode()
	}
	b := make([]byte, headerBytes+len(l.components)*entryBytes)
	var mirrors uint16
	for i, c := range l.components {
		if c.start == 0 {
			mirrors++
		}
		encoded := c.encode()
		entry := b[headerBytes+i*entryBytes:]
		order.PutUint32(entry[4:], c.flags)
		order.PutUint64(entry[8:], c.start)
		order.PutUint64(entry[16:], c.end)
		order.PutUint32(entry[24:], uint32(len(b)))
		order.PutUint32(entry[28:], uint32(len(encoded)))
		b = append(b, encoded...)
	}
	order.PutUint32(b, magicComposite)
	order.PutUint32(b[4:], uint32(len(b)))
	order.PutUint16(b[14:], uint16(len(l.components)))
	order.PutUint16(b[16:], mirrors-1)
	return b
}

func (c component) encode() []byte {
	b := make([]byte, plainBytes, poolBytes)
	order.PutUint32(b, magicPlain)
	order.PutUint32(b[4:], c.pattern)
	order.PutUint32(b[24:], c.stripeBytes)
	order.PutUint16(b[28:], c.stripes)
	order.PutUint16(b[30:], anyOST)
	if c.pool[0] != 0 {
		order.PutUint32(b, magicPool)
		b = append(b, c.pool[:]...)
	}
	return b
}

// holds reports whether each mirror has room for a file of this size. Lustre refuses a write beyond the last component.
func (l *layout) holds(size int64) bool {
	for i, c := range l.components {
		endsMirror := i == len(l.components)-1 || l.components[i+1].start == 0
		if l.composite && endsMirror && c.end < uint64(size) {
			return false
		}
	}
	return true
}

// decidesWidth reports whether a directory's default says how many OSTs a file gets.
// One that names only a pool or a stripe size does not.
func (l *layout) decidesWidth() bool {
	c := l.components[0]
	return l.composite || c.pinned || c.stripes > 1 || (c.stripes == 1 && !c.builtIn)
}
