package cache

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/files"
)

const (
	logName    = "log"
	logVersion = 1
)

// A record is what must be known of a dirty slot after a crash.
type record struct {
	Slot  string `json:"slot"`
	Inode uint64 `json:"inode"`
	// Paths holds names that it has had, the newest last. They are bytes, as they need not be UTF-8.
	Paths [][]byte `json:"paths"`
	// Base is the central file that the slot started from.
	Base version `json:"base"`
	// Mtime is its time to the nanosecond, which the buffer may not keep.
	Mtime syscall.Timespec `json:"mtime"`
	Mode  uint32           `json:"mode"`
	Dirty bool             `json:"dirty,omitempty"`
	Open  bool             `json:"open,omitempty"`
	// Saving means that the central file is being written, by us.
	Saving bool `json:"saving,omitempty"`
	// Detached means that no central file stands for it any more.
	Detached bool `json:"detached,omitempty"`
}

// A line of the log has one of these. A slot's last record counts.
type line struct {
	Version  int             `json:"version,omitempty"`
	Record   *record         `json:"record,omitempty"`
	Conflict *buffer.Problem `json:"conflict,omitempty"`
}

type log struct {
	mu   sync.Mutex
	file *os.File
}

// readLog returns the dirty slots. It passes over lines that a crash has torn, which nobody was told were saved.
func readLog(slots string) (records []record, conflicts []buffer.Problem, _ error) {
	path := filepath.Join(slots, logName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	latest := map[string]record{}
	for text := range bytes.Lines(text) {
		var l line
		switch {
		case json.Unmarshal(text, &l) != nil:
		case l.Version > logVersion:
			return nil, nil, fmt.Errorf("%s has format %d, and this release reads %d; run the release that wrote it", path, l.Version, logVersion)
		case l.Conflict != nil:
			conflicts = append(conflicts, *l.Conflict)
		case l.Record != nil && l.Record.Dirty && len(l.Record.Paths) > 0:
			latest[l.Record.Slot] = *l.Record
		case l.Record != nil:
			delete(latest, l.Record.Slot)
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(latest)) {
		records = append(records, latest[slot])
	}
	return records, conflicts, nil
}

// startLog keeps the old log if the buffer is too full for a new one, since saving must go on even then.
func startLog(slots string, records []record, conflicts []buffer.Problem) (*log, error) {
	lines := []line{{Version: logVersion}}
	for _, r := range records {
		lines = append(lines, line{Record: &r})
	}
	for _, c := range conflicts {
		lines = append(lines, line{Conflict: &c})
	}
	path := filepath.Join(slots, logName)
	rewriteErr := files.Replace(path, encode(lines), 0o600)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, errors.Join(rewriteErr, err)
	}
	return &log{file: file}, nil
}

// encode starts with a line break, which ends any line that was torn.
func encode(lines []line) (text []byte) {
	for _, l := range lines {
		more, _ := json.Marshal(l) // it has no field that can fail
		text = append(append(text, '\n'), more...)
	}
	return append(text, '\n')
}

// add calls lines under the log's lock, so that later states of a file come later.
func (l *log) add(lines func() []line) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := l.file.Write(encode(lines())); err != nil {
		return err
	}
	return l.file.Sync()
}

// commit makes the files' present records durable. The caller does not hold mu.
func (s *Server) commit(files ...*file) error {
	if len(files) == 0 {
		return nil
	}
	return s.log.add(func() (lines []line) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, f := range files {
			r := f.record
			r.Open, r.Mode = f.writers > 0, cmp.Or(f.last.Mode, r.Mode)
			lines = append(lines, line{Record: &r})
		}
		return lines
	})
}

// An Unsaved file has been written in the cache, and not yet to the directory.
type Unsaved struct{ Slot, Path string }

// ListUnsaved returns them without touching the directory, which may be gone.
func ListUnsaved(slots string) (all []Unsaved, _ error) {
	records, _, err := readLog(slots)
	for _, r := range records {
		all = append(all, Unsaved{filepath.Join(slots, r.Slot), string(r.Paths[len(r.Paths)-1])})
	}
	return all, err
}
