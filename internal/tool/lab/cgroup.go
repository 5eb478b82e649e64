package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// cgroupLink, in the lab's directory, leads to the cgroup that holds those of its bare hosts.
const cgroupLink = "cgroup"

// makeCgroup makes it below this process's own, whose limits then still hold.
func (l *Lab) makeCgroup() error {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	if err != nil || len(mounts) == 0 {
		return errors.Join(errors.New("systemd needs a cgroup2 file system; mount one, or drop --bare"), err)
	}
	groups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	_, own, _ := strings.Cut("\n"+string(groups), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	path := filepath.Join(mounts[0].Mountpoint, own, "daclab-"+rand.Text())
	if err := os.Symlink(path, l.path(cgroupLink)); err != nil {
		return err
	}
	return os.Mkdir(path, 0o755)
}

func (l *Lab) openCgroup(h host) (*os.File, error) {
	if err := os.Mkdir(l.path(cgroupLink, h.name), 0o755); err != nil {
		return nil, fmt.Errorf("make the cgroup of %s: %w", h.name, err)
	}
	return os.Open(l.path(cgroupLink, h.name))
}

func (l *Lab) removeCgroup() error {
	top, err := filepath.EvalSymlinks(l.path(cgroupLink))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var groups []string
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			groups = append(groups, path)
		}
		return err
	})
	for _, path := range slices.Backward(groups) {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}
