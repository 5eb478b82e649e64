package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// A version is an entry as it was when it became complete.
type version struct {
	Name      []byte    `json:"name"`
	Completed time.Time `json:"completed"`
}

var digits = regexp.MustCompile(`[0-9]+`)

// compare settles a tie by the numbers in the names, since some file systems keep whole seconds.
func (v version) compare(other version) int {
	padded := func(name []byte) string {
		return digits.ReplaceAllStringFunc(string(name), func(number string) string { return fmt.Sprintf("%030s", number) })
	}
	return cmp.Or(v.Completed.Compare(other.Completed), cmp.Compare(padded(v.Name), padded(other.Name)))
}

// A candidate is a version, and the buffer's own time for its mark.
type candidate struct {
	version
	marked time.Time
}

// complete lists the entries that are committed or hold the marker, newest first.
func complete(source, marker string) ([]candidate, error) {
	entries, err := os.ReadDir(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the job has removed it, and may make it again
	}
	var found []candidate
	for _, e := range entries {
		if isHidden(e.Name()) || !e.IsDir() && !e.Type().IsRegular() {
			continue
		}
		c, commit := candidate{version: version{Name: []byte(e.Name())}}, filepath.Join(source, commitsDir, e.Name())
		if info, err := os.Stat(commit); err == nil {
			text, _ := os.ReadFile(commit) // without it the commit counts as the oldest
			nanoseconds, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			c.Completed, c.marked = time.Unix(0, nanoseconds), info.ModTime()
		}
		if info, err := os.Lstat(filepath.Join(source, e.Name(), marker)); err == nil && info.ModTime().After(c.marked) {
			c.Completed, c.marked = info.ModTime(), info.ModTime()
		}
		if !c.marked.IsZero() {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b candidate) int { return b.compare(a.version) })
	return found, err
}

// A survey sums up a tree without reading its files.
type survey struct {
	// content covers names, sizes and whole seconds, which a copy keeps. state covers every time.
	content, state string
	lastWrite      time.Time
}

func surveyOf(top string, step func()) (survey, error) {
	var s survey
	var content, state xxh3.Hasher
	err := filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error {
		if step(); err != nil {
			return err
		}
		info, err := e.Info()
		if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 { // the mover skips the other kinds
			return err
		}
		name := strings.TrimPrefix(path, top)
		fmt.Fprintf(&content, "%q %d\n", name, info.Mode().Type())
		if info.Mode().IsRegular() {
			fmt.Fprintln(&content, info.Size(), info.ModTime().Unix())
			fmt.Fprintln(&state, info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ctim.Nano())
			if info.ModTime().After(s.lastWrite) {
				s.lastWrite = info.ModTime()
			}
		}
		return nil
	})
	s.content = fmt.Sprintf("%x", content.Sum128().Bytes())
	s.state = fmt.Sprintf("%s %x", s.content, state.Sum64())
	return s, err
}

// writtenSince reports whether the entry is being written again, under a mark that is left from last time.
func (s survey) writtenSince(mark time.Time) bool {
	skew := 50 * time.Millisecond // between the clocks of a job's nodes
	if mark.Nanosecond() == 0 {
		skew = time.Second
	}
	return s.lastWrite.After(mark.Add(skew))
}
