package mover

import (
	"os"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A user is who copies.
type user struct {
	uid, gid uint32
	groups   []int
	umask    uint32
}

var umaskPattern = regexp.MustCompile(`(?m)^Umask:\s*([0-7]+)$`)

// currentUser reads the umask from /proc, because umask(2) would change it for a moment under other threads.
func currentUser() user {
	u := user{uid: uint32(os.Geteuid()), gid: uint32(os.Getegid())}
	u.groups, _ = os.Getgroups() // without them, no group is kept and its bits are narrowed
	text, _ := os.ReadFile("/proc/self/status")
	if match := umaskPattern.FindSubmatch(text); match != nil {
		umask, _ := strconv.ParseUint(string(match[1]), 8, 32)
		u.umask = uint32(umask)
	}
	return u
}

func (u user) mayUse(gid uint32) bool {
	return u.uid == 0 || u.gid == gid || slices.Contains(u.groups, int(gid))
}

// requestedMode returns the mode that a program asks for when it leaves the choice to
// the umask, and reports whether r is what the umask would make of that.
func (u user) requestedMode(r rights) (mode uint32, usual bool) {
	mode = r.Mode&^0o777 | 0o666
	if r.Mode&unix.S_IXUSR != 0 {
		mode |= 0o111
	}
	return mode, !r.ACL && r.Mode == mode&^u.umask
}

// beforeUmask gives back the group's right to write, if only the umask took it.
// The result is for where a default ACL or an older file decides. A file that
// the group cannot read may be a secret, and stays as it is.
func (u user) beforeUmask(r rights) rights {
	if _, usual := u.requestedMode(r); usual && r.Mode&unix.S_IRGRP != 0 {
		r.Mode |= unix.S_IWGRP
	}
	return r
}

// An inheritance is what a directory gives to a file that is created in it.
type inheritance struct {
	GID      uint32  `json:"gid"`
	Defaults *rights `json:"defaults,omitempty"`
	// The Obey fields are false if the setgid bit or default ACL is a buffer's, or was itself copied from the source.
	ObeyGroup    bool `json:"obey_group,omitempty"`
	ObeyDefaults bool `json:"obey_defaults,omitempty"`
}

// inheritanceOf looks at a directory that was there before the copy.
func (u user) inheritanceOf(path string, s status) (in inheritance, err error) {
	in.GID = u.gid
	if s.mode&unix.S_ISGID != 0 {
		in.GID = s.gid
		in.ObeyGroup = true
	}
	in.Defaults, err = readDefaults(path)
	in.ObeyDefaults = in.Defaults != nil
	return in, err
}

// A rightsContext is all that decides the rights of a copy, apart from its source.
type rightsContext struct {
	inheritance
	// Old is the rights of the file that it replaces, OldUID that file's owner, and OldNFS4 its NFSv4 ACL.
	Old     *rights `json:"old,omitempty"`
	OldUID  uint32  `json:"old_uid,omitempty"`
	OldNFS4 nfs4ACL `json:"old_nfs4,omitzero"`
	// Returns means that the source was once a copy of the old file, and its rights then had the fingerprint Staged.
	Returns bool   `json:"returns,omitempty"`
	Staged  uint16 `json:"staged,omitempty"`
	// Beside means that the old file stays, and this is a conflict copy.
	Beside bool `json:"beside,omitempty"`
}

// decide returns the rights of a copy. With fixed, it cannot have another group than s.GID.
func (u user) decide(s rightsContext, source rights, fixed bool) rights {
	if s.Beside && s.Old != nil {
		return u.decide(rightsContext{inheritance: s.inheritance}, source, fixed).within(*s.Old)
	}
	if s.Old != nil {
		return u.decideReplacement(s, source, fixed)
	}
	if fixed || s.ObeyGroup || !u.mayUse(source.GID) {
		source = u.regroup(source, s.GID)
	}
	if s.ObeyDefaults {
		return u.beforeUmask(source).under(*s.Defaults)
	}
	return source
}

// regroup gives r another group. A file has the user's primary group by default and not by
// choice, so that group's bits pass to the group of a project's directory. Another group's do not.
func (u user) regroup(r rights, gid uint32) rights {
	if r.GID == u.gid {
		r.GID = gid
	}
	return r.inGroup(gid)
}

// decideReplacement keeps the old file's rights, as writing into it would, unless the source is more private.
func (u user) decideReplacement(s rightsContext, source rights, fixed bool) rights {
	old := *s.Old
	if old.GID != s.GID && (fixed || !u.mayUse(old.GID)) {
		old = old.inGroup(s.GID)
	}
	switch mode, usual := u.requestedMode(source); {
	case s.Returns && source.fingerprint() == s.Staged:
		old.Mode = old.Mode&0o777 | old.Mode&source.Mode&^0o777
		return old
	case s.Returns && usual && (source.GID == u.gid || source.GID == old.GID):
		return old.narrowedTo(rights{Mode: mode})
	}
	return old.narrowedTo(u.regroup(u.beforeUmask(source), old.GID))
}

// creationMode returns a mode that gives nobody more than want does, from the
// first moment. If exact, the file needs no ACL set afterwards.
func (in inheritance) creationMode(want rights) (mode uint32, exact bool) {
	mode = want.Mode & 0o777
	if in.Defaults == nil {
		exact = !want.ACL
	} else {
		exact = in.Defaults.inheritedBy(want.GID, mode).sameAccess(want)
	}
	if !exact || want.GID != in.GID {
		return mode & unix.S_IRWXU, exact && in.Defaults == nil
	}
	return mode, true
}
