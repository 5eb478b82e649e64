package sharing_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A node is what root sees of one name.
type node struct {
	kind fs.FileMode
	// text is a file's bytes, or a link's target.
	text string
	// leadsTo is the file that a link leads to in the end, and reads its bytes. Both are empty for a dead link.
	leadsTo, reads string

	inode, owner, group uint64
	modified            int64
	mode                fs.FileMode
	acl, defaultACL     string
	// can says what each user managed to do: "r", "w" or both.
	can map[*user]string
}

// A tree holds the nodes by their paths from its top, which is ".".
type tree map[string]*node

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

func (n *node) isFile() bool { return n != nil && n.kind == 0 }
func (n *node) isLink() bool { return n != nil && n.kind == fs.ModeSymlink }
func (n *node) isDir() bool  { return n != nil && n.kind == fs.ModeDir }

// holdsTheSame compares only contents. Two absent nodes are the same.
func (n *node) holdsTheSame(other *node) bool {
	return n == other || n != nil && other != nil && n.kind == other.kind && n.text == other.text
}

// isUnwritten reports whether nothing has been done to a file or link since before.
func (n *node) isUnwritten(before *node) bool {
	return n.holdsTheSame(before) && (n == nil || n.inode == before.inode && n.modified == before.modified && n.hasRightsOf(before))
}

func (n *node) hasRightsOf(other *node) bool {
	return n.mode == other.mode && n.owner == other.owner && n.group == other.group && n.acl == other.acl && n.defaultACL == other.defaultACL
}

func (n *node) String() string {
	if n == nil {
		return "nothing"
	}
	text := fmt.Sprintf("%v %d:%d inode %d %q", n.mode, n.owner, n.group, n.inode, n.text)
	if n.acl != "" {
		text += " with an ACL"
	}
	for _, u := range everyone {
		if n.can[u] != "" {
			text += " " + u.name + ":" + n.can[u]
		}
	}
	return text
}

func attribute(path, name string) string {
	value := make([]byte, 1024)
	size, _ := unix.Lgetxattr(path, name, value) // most have none
	return string(value[:max(size, 0)])
}

func (s site) look(path string) *node {
	info, err := os.Lstat(path)
	if err != nil {
		return nil
	}
	stat := info.Sys().(*syscall.Stat_t)
	n := &node{
		kind: info.Mode().Type(), mode: info.Mode(), inode: stat.Ino, owner: uint64(stat.Uid), group: uint64(stat.Gid), modified: info.ModTime().UnixNano(),
		acl: attribute(path, "system.posix_acl_access"), defaultACL: attribute(path, "system.posix_acl_default"), can: map[*user]string{},
	}
	if data, err := os.ReadFile(path); err == nil {
		n.text, n.reads = string(data), string(data)
		n.leadsTo, _ = filepath.EvalSymlinks(path) // it has just been read
	}
	if n.isLink() {
		n.text, err = os.Readlink(path)
		s.must(err)
	}
	return n
}

func (s site) snapshot(top string) tree {
	t := tree{}
	s.must(fs.WalkDir(os.DirFS(top), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			t[path] = s.look(filepath.Join(top, path))
		}
		return err
	}))
	return t
}

// probe is a snapshot in which each user has really tried to open everything.
func (s site) probe(top string) tree {
	t := s.snapshot(top)
	script := "set +e; exec 2>/dev/null\n"
	for path, n := range t {
		switch full := filepath.Join(top, path); {
		case n.isFile():
			script += fmt.Sprintf("true <%s && echo r %s; true >>%[1]s && echo w %[2]s\n", full, path)
		case n.isDir():
			script += fmt.Sprintf("true <%s && echo r %s; test -w %[1]s -a -x %[1]s && echo w %[2]s\n", full, path)
		}
	}
	for _, u := range everyone {
		for line := range strings.Lines(s.run(u, script+"true")) {
			right, path, _ := strings.Cut(strings.TrimSpace(line), " ")
			t[path].can[u] += right
		}
	}
	return t
}
