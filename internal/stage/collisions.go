package stage

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// checkCollisions fails a stage-out in which two results have one destination.
// Only one could stay there, and the other would be erased with the buffer.
func (p *plan) checkCollisions() {
	if len(p.items) < 2 {
		return
	}
	sources := map[string][]string{}
	destinations := make([]string, len(p.items))
	for i, item := range p.items {
		p.task.advanced.Store(true)
		destinations[i] = filepath.Clean(item.Destination)
		if !isDirectory(item.Source) && (strings.HasSuffix(item.Destination, "/") || isDirectory(item.Destination)) {
			destinations[i] = filepath.Join(destinations[i], filepath.Base(item.Source))
		}
		sources[destinations[i]] = append(sources[destinations[i]], item.Source)
	}
	for i, item := range p.items {
		for above := destinations[i]; above != filepath.Dir(above); above = filepath.Dir(above) {
			below := strings.TrimPrefix(destinations[i], above)
			for _, other := range sources[above] {
				if below == "" && other == item.Source {
					break // each pair is compared once
				}
				if !p.compare(item.Source, other+below, destinations[i]) {
					break
				}
			}
		}
	}
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// compare reports whether two sources can be merged. What cannot be read is
// left for the copy to report.
func (p *plan) compare(source, other, destination string) bool {
	p.task.advanced.Store(true)
	a, errA := os.Lstat(source)
	b, errB := os.Lstat(other)
	if errA != nil || errB != nil || os.SameFile(a, b) {
		return true
	}
	if a.Mode().Type() != fs.ModeDir || b.Mode().Type() != fs.ModeDir {
		if isDirectory(source) && isDirectory(other) { // a line's own source may be a link
			return p.compare(source+"/.", other+"/.", destination)
		}
		p.fail(source, fmt.Errorf("%s is also the destination of %s, and can hold only one; dacctl rescue saves both", destination, other))
		return false
	}
	entries, _ := os.ReadDir(source)
	for _, e := range entries {
		if e.Type() == fs.ModeSymlink && sameLink(source+"/"+e.Name(), other+"/"+e.Name()) {
			continue
		}
		if !p.compare(source+"/"+e.Name(), other+"/"+e.Name(), destination+"/"+e.Name()) {
			return false
		}
	}
	return true
}

func sameLink(a, b string) bool {
	targetA, _ := os.Readlink(a)
	targetB, _ := os.Readlink(b)
	return targetA == targetB
}
