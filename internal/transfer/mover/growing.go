package mover

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Rights are those of a file or directory, for a copy that is not made by Copy, such as one that grows.
// Its owner can always write such a copy.
type Rights struct {
	rights
	status status
}

// RightsOf reads those of an open file or directory.
func RightsOf(file *os.File) (*Rights, error) {
	s, err := fstat(int(file.Fd()))
	if err != nil {
		return nil, failed("look up", file.Name(), err)
	}
	attributes, err := readAttributes(int(file.Fd()), s, &fileSystem{})
	if err != nil {
		return nil, failed("look up", file.Name(), err)
	}
	return &Rights{attributes.rights, s}, nil
}

// Equal is false if other is nil.
func (r *Rights) Equal(other *Rights) bool {
	return other != nil && r.Mode == other.Mode && r.sameAccess(other.rights)
}

// Give sets the rights that Copy would give a new copy in the same directory. Create the
// file with no rights but the owner's. What the destination refuses is no error.
func (r *Rights) Give(to *os.File) (refused []string, err error) { return r.grantTo(to, nil) }

// Narrow takes from a file whatever Give would withhold, and adds nothing.
func (r *Rights) Narrow(to *os.File) (refused []string, err error) {
	has, err := RightsOf(to)
	if err != nil {
		return nil, err
	}
	return r.grantTo(to, &has.rights)
}

func (r *Rights) grantTo(to *os.File, limit *rights) (refused []string, err error) {
	g := grant{user: currentUser(), source: r.rights, sourceUID: r.status.uid, warnings: (*warnings)(&refused)}
	g.extra = unix.S_IRUSR | unix.S_IWUSR
	if r.status.is(unix.S_IFDIR) {
		g.extra = unix.S_IRWXU
	}
	dir := filepath.Dir(to.Name())
	parent, err := stat(dir)
	if err == nil {
		g.inheritance, err = g.inheritanceOf(dir, parent)
	}
	if err != nil {
		return nil, failed("look up", dir, err)
	}
	g.Old = limit
	g.Beside = true
	if limit != nil && g.decide(g.rightsContext, g.source, false).sameAccess(*limit) {
		return nil, nil
	}
	_, err = g.apply(int(to.Fd()), false)
	return refused, failed("set the rights of", to.Name(), err)
}
