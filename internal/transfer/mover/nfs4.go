package mover

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// An NFSv4 ACL as Linux shows it in an extended attribute, in the XDR of RFC 7530:
// a count, then entries of a type, flags, permissions and a padded name.
const (
	nfs4Attribute = "system.nfs4_acl"

	aceAllow, aceDeny             = 0, 1
	aceInheritOnly                = 0x08
	aceRead, aceWrite, aceExecute = 0x01, 0x02 | 0x04, 0x20

	whoOwner, whoGroup, whoEveryone = "OWNER@", "GROUP@", "EVERYONE@"
)

// An ace is one entry of an NFSv4 ACL.
type ace struct {
	Type        uint32 `json:"type"`
	Flags       uint32 `json:"flags"`
	Permissions uint32 `json:"permissions"`
	Who         string `json:"who"`
}

// An nfs4ACL is nil where the file system has none.
type nfs4ACL []ace

var errNFS4Format = errors.New("its NFSv4 ACL has an unknown format")

func parseNFS4(value []byte) (nfs4ACL, error) {
	if len(value) < 4 {
		return nil, errNFS4Format
	}
	acl := nfs4ACL{}
	number := binary.BigEndian.Uint32
	count, rest := number(value), value[4:]
	for range count {
		if len(rest) < 16 || (int64(number(rest[12:]))+3)&^3 > int64(len(rest)-16) {
			return nil, errNFS4Format
		}
		end := 16 + int(number(rest[12:]))
		acl = append(acl, ace{number(rest), number(rest[4:]), number(rest[8:]), string(rest[16:end])})
		rest = rest[(end+3)&^3:]
	}
	return acl, nil
}

func (acl nfs4ACL) encode() []byte {
	value := binary.BigEndian.AppendUint32(nil, uint32(len(acl)))
	for _, e := range acl {
		for _, n := range []uint32{e.Type, e.Flags, e.Permissions, uint32(len(e.Who))} {
			value = binary.BigEndian.AppendUint32(value, n)
		}
		value = append(append(value, e.Who...), make([]byte, -len(e.Who)&3)...)
	}
	return value
}

// readNFS4 takes an ACL that the server will not show for one that admits only the owner.
func readNFS4(get func(value []byte) (int, error)) (nfs4ACL, error) {
	value, err := readValue(get)
	switch {
	case errors.Is(err, unix.EACCES):
		return nfs4ACL{{Type: aceAllow, Permissions: acePermissions(6), Who: whoOwner}}, nil
	case err != nil || value == nil:
		return nil, err
	}
	return parseNFS4(value)
}

// nfs4At asks only a file system that can have such ACLs.
func nfs4At(path string, v *fileSystem) (nfs4ACL, error) {
	if v.listsACLs {
		return nil, nil
	}
	return readNFS4(func(value []byte) (int, error) { return unix.Lgetxattr(path, nfs4Attribute, value) })
}

// acePermissions translates one digit of a mode.
func acePermissions(digit uint32) uint32 {
	return digit>>2&1*aceRead | digit>>1&1*aceWrite | digit&1*aceExecute
}

// digit is the reverse.
func (e ace) digit() (digit uint32) {
	for _, bit := range []uint32{4, 2, 1} {
		if e.Permissions&acePermissions(bit) != 0 {
			digit |= bit
		}
	}
	return digit
}

func (e ace) named() bool { return e.Who != whoOwner && e.Who != whoGroup && e.Who != whoEveryone }

// limit cuts the mode of a file with this ACL, so that by itself it gives nobody more. Its
// group bits may stand for a named entry, and an entry may be there to shut somebody out.
func (acl nfs4ACL) limit(r rights) rights {
	if !slices.ContainsFunc(acl, ace.named) {
		return r
	}
	var group, denied uint32
	for _, e := range acl {
		switch {
		case e.Flags&aceInheritOnly != 0:
		case e.Type == aceDeny && e.named():
			denied |= e.digit()
		case e.Type == aceAllow && (e.Who == whoGroup || e.Who == whoEveryone):
			group |= e.digit()
		}
	}
	return r.limited(group&^denied, 7&^denied)
}

// narrowed returns the ACL of a file with the rights old, for one that is to have the rights want.
func (acl nfs4ACL) narrowed(old, want rights) nfs4ACL {
	acl = slices.Clone(acl)
	losesNothing := old.Mode&^want.Mode&0o77 == 0 && old.GID == want.GID
	for i, e := range acl {
		switch {
		case e.Who == whoOwner && e.Type == aceAllow:
			acl[i].Permissions |= acePermissions(want.Mode >> 6 & 7)
		case e.Who == whoOwner && e.Type == aceDeny:
			acl[i].Permissions &^= acePermissions(want.Mode >> 6 & 7)
		case e.Type != aceAllow || losesNothing:
		case e.Who == whoEveryone:
			acl[i].Permissions &^= acePermissions(7 &^ want.other())
		default:
			acl[i].Permissions &^= acePermissions(7 &^ want.mask())
		}
	}
	return acl
}

// give replaces the ACL that a file has inherited, and returns the mode to set afterwards, if any. A
// server may rewrite an ACL when the mode is set, so one with named entries decides the mode itself.
// Where the ACL is refused, only the owner has access.
func (acl nfs4ACL) give(path string, old, want rights, refused *warnings) (mode uint32, needed bool, err error) {
	inherited, err := nfs4At(path, &fileSystem{})
	if err != nil || !slices.ContainsFunc(slices.Concat(acl, inherited), ace.named) {
		return want.Mode, true, err // neither ACL says more than a mode does
	}
	value := acl.narrowed(old, want).encode()
	if err := uninterrupted(func() error { return unix.Lsetxattr(path, nfs4Attribute, value, 0) }); err != nil {
		return want.Mode &^ 0o77, true, refused.tolerate("NFSv4 ACL", err)
	}
	return want.Mode, !slices.ContainsFunc(acl, ace.named), nil
}
