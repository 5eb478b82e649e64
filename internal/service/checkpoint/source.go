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
	"time"

	"dataaccelerator/internal/model"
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

// A candidate is a version, and the buffer's own times for its mark.
type candidate struct {
	version
	marked time.Time
	// sealed is the latest time at which a file may be added to it or removed from it, without outdating the mark.
	sealed time.Time
}

// cleanUpGrace is how long after its marker a program may still remove its locks and temporary files.
const cleanUpGrace = 2 * time.Second

// complete lists the entries that are committed or hold the marker, newest first.
func complete(source, marker string, from start) ([]candidate, error) {
	entries, err := os.ReadDir(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the job has removed it, and may make it again
	}
	var found []candidate
	for _, e := range entries {
		if isHidden(e.Name()) || !e.IsDir() && !e.Type().IsRegular() {
			continue
		}
		c, err := markOf(source, e.Name(), marker)
		if err != nil {
			return nil, err
		}
		switch {
		case c.marked.IsZero():
			continue
		case string(from.Name) == e.Name() && c.marked.Equal(from.Marked):
			c.Completed = from.Completed
		case !c.marked.Before(from.written):
			// The run's own follow the one that it began with, even if the clock that stamped that one was ahead.
			c.Completed = model.Later(c.Completed, from.Completed.Add(1))
		}
		found = append(found, c)
	}
	slices.SortFunc(found, func(a, b candidate) int { return b.compare(a.version) })
	return found, err
}

// markOf returns zero times for an entry that has no mark. A mark that cannot be read is an error, since it may be the newest.
func markOf(source, name, marker string) (candidate, error) {
	c := candidate{version: version{Name: []byte(name)}}
	commit := filepath.Join(source, CommitsDir, name)
	info, err := os.Stat(commit)
	if err == nil {
		c.Completed, c.marked, c.sealed = info.ModTime(), info.ModTime(), info.ModTime()
		text, _ := os.ReadFile(commit) // it only gives a finer time
		if nanoseconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			c.Completed = time.Unix(0, nanoseconds)
		}
	} else if !isAbsent(err) {
		return c, err
	}
	info, err = os.Lstat(filepath.Join(source, name, marker))
	if err == nil && info.ModTime().After(c.marked) {
		c.Completed, c.marked = info.ModTime(), info.ModTime()
		c.sealed = changeTime(info).Add(cleanUpGrace)
	} else if err != nil && !isAbsent(err) {
		return c, err
	}
	return c, nil
}

// outdatedBy reports whether the entry is being written again or removed, under a mark that is left from before.
func (c candidate) outdatedBy(s summary) bool {
	skew := 50 * time.Millisecond // between the clocks of a job's nodes
	if c.marked.Nanosecond() == 0 {
		skew = time.Second
	}
	return s.lastWrite.After(c.marked.Add(skew)) || s.lastRearranged.After(c.sealed.Add(skew))
}
