// Package pathset finds where sets of directory trees overlap.
package pathset

import (
	"path"
	"slices"
	"strings"
)

// maxPaths is how many of a job's paths are compared one by one.
const maxPaths = 1000

// Coarsen returns at most maxPaths paths that cover all the given ones, by
// putting directories in the place of what lies deepest in them.
func Coarsen(paths []string) []string {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	for len(paths) > maxPaths {
		deepest := 0
		for _, p := range paths {
			deepest = max(deepest, strings.Count(p, "/"))
		}
		for i, p := range paths {
			if strings.Count(p, "/") == deepest {
				paths[i] = path.Dir(p)
			}
		}
		slices.Sort(paths)
		paths = slices.Compact(paths)
	}
	return paths
}

// A Set holds absolute paths, each of which stands for all that lies below it too.
type Set struct {
	paths map[string]bool
	// below gives one of the paths below each of their parent directories.
	below map[string]string
}

// New returns the set of the paths.
func New(paths []string) Set {
	s := Set{map[string]bool{}, map[string]string{}}
	for _, p := range paths {
		p = path.Clean("/" + p)
		s.paths[p] = true
		for dir := p; dir != "/"; {
			dir = path.Dir(dir)
			s.below[dir] = p
		}
	}
	return s
}

// Overlap returns a place that both s and one of the paths stand for.
func (s Set) Overlap(paths []string) (shared string, found bool) {
	for _, p := range paths {
		p = path.Clean("/" + p)
		for dir := p; ; dir = path.Dir(dir) {
			if s.paths[dir] {
				return p, true
			}
			if dir == "/" {
				break
			}
		}
		if inner, found := s.below[p]; found {
			return inner, true
		}
	}
	return "", false
}
