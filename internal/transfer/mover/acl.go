package mover

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"
)

// POSIX ACLs as Linux shows them in extended attributes: a version, then entries of a tag, permissions and an id.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"

	aclVersion    = 2
	aclEntryBytes = 8
	aclNoID       = 1<<32 - 1

	tagOwner, tagUser, tagOwningGroup, tagGroup, tagMask, tagOther = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
)

// rights say who may use a file: its group, mode and ACL. Methods leave their receiver as it is.
type rights struct {
	GID uint32 `json:"gid"`
	// Mode is as stat(2) shows it. With an ACL, its group bits are the mask, and Group has those of the owning group.
	Mode  uint32     `json:"mode"`
	ACL   bool       `json:"acl,omitempty"`
	Group uint32     `json:"group,omitempty"`
	Named []aclEntry `json:"named,omitempty"`
}

// An aclEntry is for one named user or group.
type aclEntry struct {
	Tag         uint16 `json:"tag"`
	ID          uint32 `json:"id"`
	Permissions uint32 `json:"permissions"`
}

func compareEntries(a, b aclEntry) int {
	return cmp.Or(cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.ID, b.ID))
}

func (s status) rights() rights { return rights{GID: s.gid, Mode: s.permissions()} }

// withACL returns r with the permissions of an attribute's value.
func (r rights) withACL(value []byte) (rights, error) {
	if len(value) < 4 || binary.LittleEndian.Uint32(value) != aclVersion || (len(value)-4)%aclEntryBytes != 0 {
		return r, errors.New("its ACL has an unknown format")
	}
	parsed := rights{GID: r.GID, Mode: r.Mode &^ 0o777}
	var group, mask uint32
	for entry := range slices.Chunk(value[4:], aclEntryBytes) {
		tag, permissions := binary.LittleEndian.Uint16(entry), uint32(entry[2]&7)
		switch tag {
		case tagOwner:
			parsed.Mode |= permissions << 6
		case tagOwningGroup:
			group = permissions
		case tagOther:
			parsed.Mode |= permissions
		case tagMask:
			parsed.ACL = true
			mask = permissions
		case tagUser, tagGroup:
			parsed.Named = append(parsed.Named, aclEntry{tag, binary.LittleEndian.Uint32(entry[4:]), permissions})
		default:
			return r, errors.New("its ACL has an unknown kind of entry")
		}
	}
	if !parsed.ACL && len(parsed.Named) > 0 {
		return r, errors.New("its ACL has no mask")
	}
	if parsed.ACL {
		parsed.Group = group
		group = mask
	}
	parsed.Mode |= group << 3
	slices.SortStableFunc(parsed.Named, compareEntries)
	return parsed, nil
}

func (r rights) encode() []byte {
	value := binary.LittleEndian.AppendUint32(nil, aclVersion)
	entries := append([]aclEntry{{tagOwner, aclNoID, r.Mode >> 6 & 7}, {tagOther, aclNoID, r.other()}}, r.Named...)
	if r.ACL {
		entries = append(entries, aclEntry{tagOwningGroup, aclNoID, r.Group}, aclEntry{tagMask, aclNoID, r.mask()})
	} else {
		entries = append(entries, aclEntry{tagOwningGroup, aclNoID, r.mask()})
	}
	slices.SortStableFunc(entries, compareEntries)
	for _, e := range entries {
		value = binary.LittleEndian.AppendUint16(value, e.Tag)
		value = binary.LittleEndian.AppendUint16(value, uint16(e.Permissions))
		value = binary.LittleEndian.AppendUint32(value, e.ID)
	}
	return value
}

func (r rights) mask() uint32  { return r.Mode >> 3 & 7 }
func (r rights) other() uint32 { return r.Mode & 7 }

// group is what the owning group may really do.
func (r rights) group() uint32 {
	if r.ACL {
		return r.Group & r.mask()
	}
	return r.mask()
}

// sameAccess ignores the owner's bits, and those above them.
func (r rights) sameAccess(other rights) bool {
	sameACL := r.ACL == other.ACL && r.Group == other.Group && slices.Equal(r.Named, other.Named)
	return sameACL && r.GID == other.GID && r.Mode&0o77 == other.Mode&0o77
}

// limited takes from the owning group and from others whatever is not in the given permissions.
func (r rights) limited(group, other uint32) rights {
	r.Mode &^= 7 &^ other
	if r.ACL {
		r.Group &= group
	} else {
		r.Mode &^= (7 &^ group) << 3
	}
	return r
}

// leastNamed is what every named entry with one of the tags allows.
func (r rights) leastNamed(tags uint16) uint32 {
	least := uint32(7)
	for _, e := range r.Named {
		if e.Tag&tags != 0 {
			least &= e.Permissions & r.mask()
		}
	}
	return least
}

// withoutACL returns a plain mode that gives nobody more. An entry may have been there to shut somebody out.
func (r rights) withoutACL() rights {
	plain := rights{GID: r.GID, Mode: r.Mode&^0o70 | r.group()<<3}
	return plain.limited(r.leastNamed(tagUser), r.leastNamed(tagUser|tagGroup))
}

// inGroup returns rights that give nobody more, although the file has another group.
func (r rights) inGroup(gid uint32) rights {
	if r.GID == gid {
		return r
	}
	r.GID = gid
	return r.limited(r.other()&r.leastNamed(tagGroup), r.group())
}

// inheritedBy returns the rights that a default ACL gives to a file that is created with mode.
func (r rights) inheritedBy(gid, mode uint32) rights {
	r.GID = gid
	r.Mode = mode&^0o777 | r.Mode&mode&0o777
	return r
}

// under returns the rights of a new file whose directory has a default ACL. Its own entries are added to the default's.
func (r rights) under(defaults rights) rights {
	if !r.ACL {
		return defaults.inheritedBy(r.GID, r.Mode)
	}
	merged := r.limited(defaults.group(), defaults.other())
	merged.Named = slices.Clone(r.Named)
	for _, e := range defaults.Named {
		if _, own := slices.BinarySearchFunc(r.Named, e, compareEntries); !own {
			if r.mask()&^defaults.mask() != 0 {
				e.Permissions &= defaults.mask()
			}
			merged.Named = append(merged.Named, e)
		}
	}
	slices.SortFunc(merged.Named, compareEntries)
	return merged
}

// narrowedTo returns the rights of a replaced file, less whatever the file that replaces it withholds.
func (r rights) narrowedTo(source rights) rights {
	if source.Mode&^r.Mode&0o100 != 0 { // it has become executable, so whoever could read it may run it
		r.Mode |= r.Mode & 0o044 >> 2
		r.Group |= r.Group & 4 >> 2
	}
	r.Mode = source.Mode&^0o77 | r.Mode&source.Mode&0o77
	if !source.ACL {
		return r
	}
	r = r.limited(source.Group, 7)
	r.Named = slices.Clone(r.Named)
	for _, e := range source.Named {
		i, known := slices.BinarySearchFunc(r.Named, e, compareEntries)
		switch {
		case known:
			r.Named[i].Permissions &= e.Permissions
		case (r.mask()|r.other())&^(e.Permissions&source.mask()) != 0: // the entry shuts somebody out
			if !r.ACL {
				r.ACL = true
				r.Group = r.mask()
			}
			e.Permissions &= r.group() & r.other() & r.leastNamed(tagGroup)
			r.Named = slices.Insert(r.Named, i, e)
		}
	}
	return r
}

// within returns r, less whatever another file withholds.
func (r rights) within(other rights) rights {
	other = other.inGroup(r.GID)
	other.Mode = r.Mode&^0o77 | other.Mode&0o77
	return r.narrowedTo(other)
}

// fingerprint lets a manifest tell whether a job has changed a file's rights.
func (r rights) fingerprint() uint16 {
	return uint16(xxh3.HashSeed(r.encode(), uint64(r.GID)<<32|uint64(r.Mode)))
}
