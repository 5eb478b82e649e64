package mover

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// allowed is what POSIX lets a user do who does not own the file. Bit n of groups means that they are in group n.
func allowed(r rights, uid, groups uint32) uint32 {
	in := func(gid uint32) bool { return groups>>gid&1 != 0 }
	var permissions uint32
	matched := in(r.GID)
	if matched {
		permissions = r.group()
	}
	for _, e := range r.Named {
		if e.Tag == tagUser && e.ID == uid {
			return e.Permissions & r.mask()
		} else if e.Tag == tagGroup && in(e.ID) {
			matched, permissions = true, permissions|e.Permissions&r.mask()
		}
	}
	if matched {
		return permissions
	}
	return r.other()
}

var someRights = rapid.Custom(func(t *rapid.T) rights {
	bits := rapid.Uint32Range(0, 7)
	r := rights{GID: rapid.Uint32Range(0, 2).Draw(t, "gid"), Mode: 0o700 | bits.Draw(t, "group")<<3 | bits.Draw(t, "other")}
	for _, e := range []aclEntry{{tagUser, 0, 0}, {tagUser, 1, 0}, {tagGroup, 0, 0}, {tagGroup, 1, 0}, {tagGroup, 2, 0}} {
		if rapid.IntRange(0, 3).Draw(t, "has") == 0 {
			e.Permissions = bits.Draw(t, "entry")
			r.ACL, r.Group, r.Named = true, bits.Draw(t, "owning"), append(r.Named, e)
		}
	}
	return r
})

func TestNoChangeOfRightsWidensThem(t *testing.T) {
	t.Parallel()
	for seed := range 3000 {
		a, b := someRights.Example(2*seed), someRights.Example(2*seed+1)
		sameGroup := b.inGroup(a.GID)
		for name, c := range map[string]struct{ result, bound rights }{
			"withoutACL": {a.withoutACL(), a}, "inGroup": {sameGroup, b}, "narrowedTo": {a.narrowedTo(sameGroup), a}, "within": {a.within(b), a},
		} {
			for person := range uint32(3 * 8) {
				if uid, groups := person/8, person%8; allowed(c.result, uid, groups)&^allowed(c.bound, uid, groups) != 0 {
					t.Fatalf("%s of %+v and %+v is %+v, which gives user %d in groups %03b more", name, a, b, c.result, uid, groups)
				}
			}
		}
		if back, err := (rights{GID: a.GID}).withACL(a.encode()); err != nil || !back.sameAccess(a) || !a.narrowedTo(a).sameAccess(a) {
			t.Fatalf("%+v came back as %+v (%v), and replaces itself as %+v", a, back, err, a.narrowedTo(a))
		}
	}
}

func FuzzACL(f *testing.F) {
	f.Add(someRights.Example(1).encode())
	f.Add(rights{Mode: 0o640, ACL: true, Named: []aclEntry{{tagUser, 7, 4}}}.encode())
	f.Fuzz(func(t *testing.T, value []byte) {
		r, err := rights{}.withACL(value)
		if err != nil {
			return
		}
		if again, err := (rights{}).withACL(r.encode()); err != nil || !slices.Equal(again.encode(), r.encode()) {
			t.Errorf("%+v came back as %+v (%v)", r, again, err)
		}
	})
}
