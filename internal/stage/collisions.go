package stage

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dataaccelerator/internal/mover"
)

// A place is a path on central storage, in the tree of a stage-out's destinations.
type place struct {
	// sources are those of the items that end here.
	sources []string
	below   map[string]*place
}

func (at *place) child(name string) *place {
	if at.below == nil {
		at.below = map[string]*place{}
	}
	if at.below[name] == nil {
		at.below[name] = &place{}
	}
	return at.below[name]
}

// checkCollisions fails a stage-out in which two results have one destination.
// Only one could stay there, and the other would be erased with the buffer.
func (p *plan) checkCollisions() {
	if len(p.items) < 2 {
		return
	}
	top := &place{}
	for _, item := range p.items {
		p.task.advanced.Store(true)
		at := top
		for name := range strings.FieldsFuncSeq(p.finalDestination(item), func(r rune) bool { return r == '/' }) {
			at = at.child(name)
		}
		at.sources = append(at.sources, item.Source)
	}
	p.merge("/", top, nil)
}

// finalDestination follows links as the mover will. A link in a file's own place is replaced.
func (p *plan) finalDestination(item mover.Item) string {
	directory, name := item.Destination, ""
	if !isDirectory(item.Source) {
		if name = filepath.Base(item.Source); !strings.HasSuffix(directory, "/") && !isDirectory(directory) {
			directory, name = filepath.Split(directory)
		}
	}
	if resolved, err := p.bounds.resolveDirectory(directory); err == nil {
		directory = resolved
	}
	return filepath.Join(directory, name)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// merge judges all that would arrive at one path: the place's own sources, and
// entries of directories above it. What cannot be read is left for the copy to report.
func (p *plan) merge(path string, at *place, inherited []string) {
	p.task.advanced.Store(true)
	if len(inherited)+len(at.sources) < 2 && len(at.below) == 0 {
		return
	}
	var first string
	var firstInfo fs.FileInfo
	var directories []string
	for i, source := range slices.Concat(inherited, at.sources) {
		stat := os.Lstat
		if i >= len(inherited) {
			stat = os.Stat // an item's own source may be a link
		}
		info, err := stat(source)
		switch {
		case err != nil:
			continue
		case firstInfo == nil:
			first, firstInfo = source, info
		case os.SameFile(firstInfo, info) || info.Mode()&firstInfo.Mode()&fs.ModeSymlink != 0 && sameLink(first, source):
			continue
		case !firstInfo.IsDir() || !info.IsDir():
			p.fail(source, fmt.Errorf("%s is also the destination of %s, and can hold only one; dacctl rescue saves both", path, first))
			return
		}
		if info.IsDir() {
			directories = append(directories, source)
		}
	}
	entries := p.entries(directories, at)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		next := at.below[name]
		if next == nil {
			next = &place{}
		}
		p.merge(filepath.Join(path, name), next, entries[name])
	}
}

// entries maps each name that might collide to the directories' paths for it.
func (p *plan) entries(directories []string, at *place) map[string][]string {
	entries := map[string][]string{}
	for name := range at.below {
		entries[name] = nil
		if len(directories) == 1 {
			entries[name] = []string{directories[0] + "/" + name}
		}
	}
	if len(directories) < 2 {
		return entries
	}
	for _, directory := range directories {
		p.task.advanced.Store(true)
		listing, _ := os.ReadDir(directory)
		for _, e := range listing {
			entries[e.Name()] = append(entries[e.Name()], directory+"/"+e.Name())
		}
	}
	return entries
}

func sameLink(a, b string) bool {
	targetA, errA := os.Readlink(a)
	targetB, errB := os.Readlink(b)
	return errA == nil && errB == nil && targetA == targetB
}
