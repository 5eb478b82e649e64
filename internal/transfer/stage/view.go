package stage

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// tops returns the top of each volume, free of links, by persistent name.
func (j Job) tops() map[string]string {
	tops := map[string]string{}
	for name, top := range j.Roots {
		if resolved, err := filepath.EvalSymlinks(top); err == nil {
			tops[name] = resolved
		}
	}
	return tops
}

// view lets the mover read a symbolic link as the job does, which has the buffers mounted elsewhere.
func (j Job) view() mover.View {
	m := mountPoints{job: j, tops: j.tops(), root: filepath.Clean(j.MountRoot)}
	var v mover.View
	for _, top := range m.tops {
		v.Buffers = append(v.Buffers, top)
	}
	if j.MountRoot != "" {
		m.resolvedRoot, _ = filepath.EvalSymlinks(j.MountRoot) // a storage server need not have it
		v.Locate, v.Parents = m.locate, m.parents()
	}
	return v
}

// mountPoints knows the names that model.MountPoint and its kin give on a job's nodes.
type mountPoints struct {
	job                Job
	tops               map[string]string
	root, resolvedRoot string
}

// parents serves relative links that climb out of a buffer, as those of ln -sr do. A volume
// that is only a link to a directory, here as on the nodes, has the same parent on both.
func (m mountPoints) parents() map[string]string {
	parents, root := map[string]string{}, cmp.Or(m.resolvedRoot, m.root)
	for name, top := range m.tops {
		here, _ := filepath.EvalSymlinks(filepath.Dir(m.job.Roots[name]))
		if filepath.Dir(top) == here {
			parents[top] = root
		} else if filepath.Base(top) == "top" && filepath.Dir(filepath.Dir(top)) == here {
			parents[top] = filepath.Join(root, "."+model.MountPoint("", m.job.Token, name))
		}
	}
	return parents
}

func (m mountPoints) locate(path, from, rest string) (string, error) {
	parent, name := filepath.Dir(path), filepath.Base(path)
	if gate := filepath.Base(parent); name == "top" && strings.HasPrefix(gate, ".") {
		parent, name = filepath.Dir(parent), gate[1:] // a guest's mount, behind its gate
	}
	if parent != m.root && parent != m.resolvedRoot {
		return path, nil
	}
	own, token := m.tops[""], m.job.Token
	// A link in a persistent buffer may have been made by an earlier job, with another token.
	if _, persistent, ok := strings.Cut(name, "_persistent_"); ok {
		switch {
		case m.job.Persistent && persistent == token && own != "":
			return own, nil
		case persistent != "" && m.tops[persistent] != "":
			return m.tops[persistent], nil
		}
	}
	switch {
	case own == "" || m.job.Persistent:
	case name == model.MountPoint("", token, ""):
		return own, nil
	case name == model.PrivateLink("", token):
		return privateDirectory(filepath.Join(own, model.PrivateDir), from, rest)
	default:
		if directory := m.job.serviceDirectory(name); directory != "" {
			return mover.View{}.Follow("/", directory)
		}
	}
	return path, nil
}

// privateDirectory picks the node that $DW_JOB_PRIVATE/rest meant in a link:
// the one whose directory holds the link, or else the only one with such a file.
func privateDirectory(private, from, rest string) (string, error) {
	if below, ok := strings.CutPrefix(from, private+"/"); ok {
		node, _, _ := strings.Cut(below, "/")
		return filepath.Join(private, node), nil
	}
	nodes, err := os.ReadDir(private)
	if err != nil {
		return "", err
	}
	var found []string
	for _, node := range nodes {
		directory := filepath.Join(private, node.Name())
		if _, err := os.Lstat(filepath.Join(directory, rest)); err == nil {
			found = append(found, directory)
		}
	}
	switch len(found) {
	case 0:
		return "", os.ErrNotExist
	case 1:
		return found[0], nil
	}
	return "", errors.New("it leads into $DW_JOB_PRIVATE, where several nodes have such a file")
}
