package sharing_test

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// This file is the model. It follows the manual's rules for staging, and knows nothing of how the mover keeps them.

// A memory is what a job and central storage last agreed on.
type memory struct {
	// base holds the buffer's side of each name, and centralBase the other, as they were when it was last copied.
	base, centralBase tree
	// saved marks those whose last copy went out.
	saved map[string]bool
	// listed means that the whole directory was staged in, so the job knows which names it lacked.
	listed bool
}

// A copyOut is one job's part in a save.
type copyOut struct {
	*player
	// files is what it saves, as it stood before. followed has the files that its links led to.
	files, followed tree
	failure         error
	conflicts       string
}

// untouched reports whether the job has left a name as it was last copied.
func (c *copyOut) untouched(path string) bool { return c.files[path].holdsTheSame(c.base[path]) }

// changes reports whether the job has something of its own for a name.
func (c *copyOut) changes(path string) bool {
	return c.files[path] != nil && !c.files[path].isDir() && !c.untouched(path)
}

// mayReplace reports whether the job knew of what central storage has, or was never shown that place at all.
func (c *copyOut) mayReplace(path string, central *node) bool {
	if c.base[path] == nil {
		return !c.listed
	}
	return central.holdsTheSame(c.centralBase[path])
}

// A save is one or several copies out, with central storage before and after.
type save struct {
	top           string
	before, after tree
	copies        []*copyOut
	complaints    []string
}

func (s *save) complain(path, format string, args ...any) {
	s.complaints = append(s.complaints, fmt.Sprintf("%s: %s\n\tbefore: %v\n\tafter:  %v", path, fmt.Sprintf(format, args...), s.before[path], s.after[path]))
}

func (s *save) judge() []string {
	for _, path := range s.before.paths() {
		s.judgeOld(path)
	}
	for _, path := range s.after.paths() {
		if n := s.after[path]; s.before[path] == nil || !n.isDir() && !n.isUnwritten(s.before[path]) {
			s.judgeWritten(path)
		}
	}
	for _, c := range s.copies {
		var changed, excused bool
		for _, path := range c.files.paths() {
			excused = excused || s.isBarred(c, path)
			if c.changes(path) {
				changed = true
				s.judgeArrival(c, path)
			}
		}
		// A job that saved nothing, but wrote elsewhere in its buffer, is held.
		if c.failure != nil && !excused && changed {
			s.complain(".", "job %s failed for no reason: %v", c.id, c.failure)
		}
	}
	return s.complaints
}

// isBarred reports whether the job's user could not have written a name by hand either.
func (s *save) isBarred(c *copyOut, path string) bool {
	if s.before[path].isFile() && s.before[path].can[c.user] != "rw" {
		return true
	}
	dir := filepath.Dir(path)
	for s.before[dir] == nil {
		if len(s.copies) > 1 && s.after[dir] != nil && s.after[dir].can[c.user] != "rw" {
			return true // the other job made it
		}
		dir = filepath.Dir(dir)
	}
	return s.before[dir].can[c.user] != "rw"
}

// judgeOld checks what has become of something that central storage had.
func (s *save) judgeOld(path string) {
	before, after := s.before[path], s.after[path]
	writers := slices.DeleteFunc(slices.Clone(s.copies), func(c *copyOut) bool { return !c.changes(path) })
	switch {
	case after == nil:
		s.complain(path, "it is gone")
		return
	case before.isDir():
		if !after.isDir() || !after.hasRightsOf(before) {
			s.complain(path, "an existing directory has not kept its rights")
		}
	case after.isUnwritten(before):
	case len(writers) == 0:
		s.complain(path, "it was written, though no job changed it")
	case !after.holdsTheSame(before) && after.reads != before.reads && !slices.ContainsFunc(writers, func(c *copyOut) bool { return c.mayReplace(path, before) }):
		s.complain(path, "an edit that the job never saw is lost")
	case before.isFile() && after.isFile() && after.group != before.group:
		s.complain(path, "it has not kept its group")
	}
	// A link may have been replaced by one whose own target is gone, which judgeArrival looks at.
	if before.reads != "" && after.reads == "" && !slices.ContainsFunc(writers, func(c *copyOut) bool { return !s.mustWork(c, path) }) && !s.leadsThroughAChange(path) {
		s.complain(path, "it could be read, and now leads nowhere")
	}
	for _, u := range everyone {
		if before.isLink() || slices.ContainsFunc(writers, func(c *copyOut) bool { return c.user == u }) {
			continue
		}
		for _, right := range after.can[u] {
			if !strings.ContainsRune(before.can[u], right) {
				s.complain(path, "%s has gained %q", u.name, right)
			}
		}
	}
}

// leadsThroughAChange is true of a link whose file a job has replaced by a link that need not work.
func (s *save) leadsThroughAChange(path string) bool {
	target, _ := filepath.Rel(s.top, s.before[path].leadsTo)
	return target != path && slices.ContainsFunc(s.copies, func(c *copyOut) bool { return c.changes(target) && !s.mustWork(c, target) })
}

// mustWork reports whether a name of the job's must be readable afterwards. A link is excused if
// it was dead, or leads to a file that somebody has removed from central storage and the job did not change.
func (s *save) mustWork(c *copyOut, path string) bool {
	n := c.files[path]
	if !n.isLink() {
		return true
	}
	target, inside := c.inside(n.leadsTo)
	return n.reads != "" && (!inside || s.after[target] != nil && s.after[target].reads != "")
}

// placesOf lists a name, and the conflict copies that a job has made of it.
func (s *save) placesOf(c *copyOut, path string) []string {
	return slices.DeleteFunc(s.after.paths(), func(place string) bool { return place != path && !strings.HasPrefix(place, path+".conflict-"+c.id) })
}

// delivers reports whether a place at the destination stands for the job's file or link.
func (s *save) delivers(c *copyOut, path, place string) bool {
	n, there := c.files[path], s.after[place]
	if n.isFile() {
		return there.reads == n.text
	}
	if target, inside := c.inside(n.leadsTo); inside {
		return there.reads == n.reads || s.after[target] != nil && there.reads == s.after[target].reads
	}
	if target, err := filepath.Rel(s.top, n.leadsTo); err == nil && filepath.IsLocal(target) {
		return s.after[target] != nil && there.reads == s.after[target].reads
	}
	return there.reads == n.reads
}

// judgeArrival checks that something which a job wrote has arrived, or that the job was told.
func (s *save) judgeArrival(c *copyOut, path string) {
	if !s.mustWork(c, path) || c.failure != nil && s.isBarred(c, path) {
		return
	}
	places := slices.DeleteFunc(s.placesOf(c, path), func(place string) bool { return !s.delivers(c, path, place) })
	rivals := slices.DeleteFunc(slices.Clone(s.copies), func(other *copyOut) bool { return other == c || !other.changes(path) })
	switch {
	case slices.Contains(places, path):
	case slices.ContainsFunc(rivals, func(other *copyOut) bool { return other.base[path] == nil && !other.listed }): // its source wins
	case len(places) == 0:
		s.complain(path, "job %s's %v has not arrived (%v)", c.id, c.files[path], c.failure)
	case !strings.Contains(c.conflicts, filepath.Join(s.top, path)):
		s.complain(path, "job %s's version is %s, and nobody was told", c.id, places[0])
	case len(rivals) == 0 && !s.isBarred(c, path) && s.before[places[0]] == nil && (s.before[path] == nil || c.mayReplace(path, s.before[path])):
		s.complain(path, "job %s's version is %s, though nothing conflicts", c.id, places[0])
	}
}

// judgeWritten checks something that is new or rewritten: where it comes from, and who can use it.
func (s *save) judgeWritten(place string) {
	n, around := s.after[place], s.after[filepath.Dir(place)]
	if s.before[place] == nil && around.mode&fs.ModeSetgid != 0 && (n.group != around.group || n.isDir() && n.mode&fs.ModeSetgid == 0) {
		s.complain(place, "it does not follow its directory's setgid bit")
	}
	if n.isDir() && n.defaultACL == "" && around.defaultACL != "" {
		s.complain(place, "it has not inherited the default ACL")
	}
	var complaint = "no job has a reason to write it"
	for _, c := range s.copies {
		for _, path := range c.files.paths() {
			source := c.files[path]
			wanted := source.isDir() && n.isDir() || c.changes(path) || c.saved[path] && s.before[path] == nil
			if !wanted || !slices.Contains(s.placesOf(c, path), place) {
				continue
			}
			if n.isLink() {
				return
			}
			if source.isLink() {
				source = c.followed[path]
			}
			if source == nil || source.text != n.text {
				continue
			}
			complaint = s.excess(c, source, path, place)
			if complaint == "" {
				return
			}
		}
	}
	s.complain(place, "%s", complaint)
}

// excess says who can do more with a copy than its source lets them. The project's group stands in for the user's own.
func (s *save) excess(c *copyOut, source *node, path, place string) string {
	inherited := s.after[filepath.Dir(place)].defaultACL
	for _, u := range everyone {
		allowed := source.allows(u)
		_, invited := aclEntry(inherited, namedUser, u.id)
		if _, named := aclEntry(inherited, namedGroup, projectGroup); u.groups != nil && inherited != "" {
			invited = invited || named || source.acl == ""
		}
		if _, settled := aclEntry(source.acl, namedUser, u.id); invited && !settled && source.mode&0o040 != 0 {
			allowed = "rw" // as after a direct write
		}
		if before := s.before[path]; before.isFile() {
			// The job's version takes the rights of the file that it stands for, unless the job has shut that user out.
			_, named := aclEntry(source.acl, namedUser, u.id)
			returns := place == path && c.base[path].isFile() && source.hasRightsOf(c.base[path])
			if returns || strings.Contains(allowed, "r") || source.mode&0o044 != 0 && !named {
				allowed += before.can[u]
			}
		}
		for _, right := range s.after[place].can[u] {
			owns := s.before[place] != nil && s.before[place].owner == uint64(u.id)
			if u != c.user && !owns && !strings.ContainsRune(allowed, right) {
				return fmt.Sprintf("%s can %q it, but not job %s's %v", u.name, right, c.id, source)
			}
		}
	}
	return ""
}

// The tags of an ACL's entries.
const namedUser, owningGroup, namedGroup = 2, 4, 8

func aclEntry(acl string, tag uint16, id uint32) (permissions fs.FileMode, found bool) {
	for entry := range slices.Chunk([]byte(acl)[min(len(acl), 4):], 8) {
		if binary.LittleEndian.Uint16(entry) == tag && (tag == owningGroup || binary.LittleEndian.Uint32(entry[4:]) == id) {
			return fs.FileMode(entry[2]), true
		}
	}
	return 0, false
}

// allows says what a node's own mode and ACL give to a user who does not own it.
func (n *node) allows(u *user) (rights string) {
	bits, mask := n.mode&7, n.mode>>3&7
	if named, ok := aclEntry(n.acl, namedUser, u.id); ok && mask != 0 {
		bits = named & mask
	} else if group, ok := aclEntry(n.acl, owningGroup, 0); u.groups != nil && ok {
		named, _ := aclEntry(n.acl, namedGroup, projectGroup)
		bits = (group | named) & mask
	} else if u.groups != nil {
		bits = mask
	}
	if bits&4 != 0 {
		rights += "r"
	}
	if bits&2 != 0 {
		rights += "w"
	}
	return rights
}

// learn brings each job's memory up to date.
func (s *save) learn() {
	for _, c := range s.copies {
		for _, path := range c.files.paths() {
			if c.changes(path) && s.after[path] != nil && s.delivers(c, path, path) {
				c.base[path], c.centralBase[path], c.saved[path] = c.files[path], s.after[path], true
			}
		}
	}
}
