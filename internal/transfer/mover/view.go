package mover

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
)

// maxLinks is how many symbolic links one path may lead through, as in the kernel.
const maxLinks = 40

// A View says where a job's buffers are on this host, and how the job spells
// them. The zero View has none, and reads every path as this host does.
type View struct {
	// Buffers holds the top of each, free of links.
	Buffers []string
	// Parents holds, by its top, the directory that a job finds above a buffer, if this host has another there.
	Parents map[string]string
	// Locate translates a path that is one of the job's mount points, and returns any
	// other as it is. The walk began in the directory from, and has rest still to go.
	Locate func(path, from, rest string) (string, error)
	// Shown holds, by their places in a buffer, the central directories that only the job's nodes see there.
	// It is empty for a place that shows an archive.
	Shown map[string]string
}

// leadsIntoShown reports whether the rest of a walk, taken as it is spelt, ends in such a place.
func (v View) leadsIntoShown(path, rest string) bool {
	for place := range v.Shown {
		if files.Within(filepath.Join(path, rest), place) {
			return true
		}
	}
	return false
}

// bufferOf returns the top of the buffer that holds a resolved path, or "".
func (v View) bufferOf(path string) string {
	for _, top := range v.Buffers {
		if files.Within(path, top) {
			return top
		}
	}
	return ""
}

// Follow walks rest from a resolved directory, as the job would. Unlike
// filepath.EvalSymlinks, it says where a missing path, or a dangling link, would lead.
func (v View) Follow(from, rest string) (string, error) {
	return v.trace(from, rest, func(string, string) bool { return true })
}

// trace is Follow, but shows visit each path on the way before it is looked up,
// with what is left to walk. If visit returns false, the walk ends there.
func (v View) trace(from, rest string, visit func(path, rest string) bool) (_ string, err error) {
	at := from
	if filepath.IsAbs(rest) {
		at = "/"
	}
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" {
			continue
		}
		next := filepath.Join(at, name)
		if name == ".." && v.Parents[at] != "" {
			next = v.Parents[at]
		}
		if v.Locate != nil {
			next, err = v.Locate(next, from, rest)
			if err != nil {
				return "", err
			}
		}
		if source, shown := v.Shown[next]; shown && source == "" {
			return "", errors.New("it leads into a data set whose source is no directory")
		} else if shown {
			next = source
		}
		if !visit(next, rest) {
			return filepath.Join(next, rest), nil
		}
		target, err := readLink(unix.AT_FDCWD, next)
		switch {
		case errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT):
			at = next
			continue
		case err != nil:
			return "", err
		case filepath.IsAbs(target):
			at = "/"
		}
		links++
		if links > maxLinks {
			return "", unix.ELOOP
		}
		rest = target + "/" + rest
	}
	return at, nil
}
