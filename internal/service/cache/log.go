package cache

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
)

const (
	logName    = "log"
	logVersion = 2
	// logSlack is how far a log may outgrow twice its live content before it is written anew.
	logSlack = 16 << 20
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
	// Seen is the slot's own time when Mtime was last brought up to date.
	Seen unix.Timespec `json:"seen,omitzero"`
	Mode uint32        `json:"mode"`
	// Dirty means that it has been opened for writing, and Written that it is known to have been written.
	Dirty   bool `json:"dirty,omitempty"`
	Written bool `json:"written,omitempty"`
	Open    bool `json:"open,omitempty"`
	// Created means that the job made the central file.
	Created bool `json:"created,omitempty"`
	// Replacement is the file that is about to take its name.
	Replacement *replacement `json:"replacement,omitempty"`
	// Patching means that the central file is being written in place, and that its old content has a backup.
	Patching bool `json:"patching,omitempty"`
	// Saving is the same in format 1, which had no backup.
	Saving bool `json:"saving,omitempty"`
	// Detached means that no central file stands for it any more.
	Detached bool `json:"detached,omitempty"`
}

// A line of the log is stored whole or not at all. A slot's last record counts.
type line struct {
	Version  int               `json:"version,omitempty"`
	Record   *record           `json:"record,omitempty"`
	Inodes   map[uint64]uint64 `json:"inodes,omitempty"`
	Conflict *model.Problem    `json:"conflict,omitempty"`
	Warning  *model.Problem    `json:"warning,omitempty"`
	Intent   *intent           `json:"intent,omitempty"`
	Outcome  *outcome          `json:"outcome,omitempty"`
}

// A state is what the lines of a log add up to.
type state struct {
	records             map[string]record
	inodes              map[uint64]uint64
	conflicts, warnings []model.Problem
	warned              map[model.Problem]bool
	// intents lack an outcome. acted holds, by client, the steps that took effect and may still be repeated.
	intents map[step]intent
	acted   map[uint64][]step
}

func (s *state) apply(l line) {
	if r := l.Record; r != nil && r.Dirty && len(r.Paths) > 0 {
		s.records[r.Slot] = *r
	} else if r != nil {
		delete(s.records, r.Slot)
	}
	for central, shown := range l.Inodes {
		assign(s.inodes, central, shown)
	}
	if l.Conflict != nil {
		s.conflicts = append(s.conflicts, *l.Conflict)
	}
	if l.Warning != nil && !s.warned[*l.Warning] { // each write-back of a file would repeat it
		s.warned[*l.Warning] = true
		s.warnings = append(s.warnings, *l.Warning)
	}
	if i := l.Intent; i != nil {
		s.intents[i.step] = *i
		s.acted[i.Client] = slices.DeleteFunc(s.acted[i.Client], func(old step) bool { return old.Number < i.Oldest })
	}
	if o := l.Outcome; o != nil {
		delete(s.intents, o.step)
		if o.Acted {
			s.acted[o.Client] = append(s.acted[o.Client], o.step)
		}
	}
}

// lines returns the shortest log that has this state.
func (s *state) lines() []line {
	lines := []line{{Version: logVersion, Inodes: s.inodes}}
	for _, r := range s.dirty() {
		lines = append(lines, line{Record: &r})
	}
	for _, p := range s.conflicts {
		lines = append(lines, line{Conflict: &p})
	}
	for _, p := range s.warnings {
		lines = append(lines, line{Warning: &p})
	}
	for _, i := range s.intents {
		lines = append(lines, line{Intent: &i})
	}
	for _, steps := range s.acted {
		for _, step := range steps {
			lines = append(lines, line{Outcome: &outcome{step, true}})
		}
	}
	return lines
}

func (s *state) dirty() []record {
	return slices.SortedFunc(maps.Values(s.records), func(a, b record) int { return cmp.Compare(a.Slot, b.Slot) })
}

// readLog passes over lines that a crash has torn, since no caller was told that those were stored.
func readLog(slots string) (*state, error) {
	s := &state{
		records: map[string]record{}, inodes: map[uint64]uint64{}, warned: map[model.Problem]bool{},
		intents: map[step]intent{}, acted: map[uint64][]step{},
	}
	file, err := os.Open(filepath.Join(slots, logName))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := bufio.NewReader(file)
	version := logVersion
	for err == nil {
		var text []byte
		var l line
		text, err = reader.ReadBytes('\n')
		if len(bytes.TrimSpace(text)) == 0 || json.Unmarshal(text, &l) != nil {
			continue
		}
		version = cmp.Or(l.Version, version)
		if version > logVersion {
			return nil, fmt.Errorf("%s has format %d, and this release reads %d; run the release that wrote it", file.Name(), version, logVersion)
		}
		if version == 1 && l.Record != nil { // it did not tell a write from an opening for writing
			l.Record.Written = l.Record.Dirty
		}
		s.apply(l)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return s, nil
}

type log struct {
	path string

	mu sync.Mutex
	*state
	file        *os.File
	size, limit int
	// failed is when a write last failed, if the file has lacked lines since.
	failed time.Time
}

// openLog keeps the old file if the buffer is too full for a new one, since saving must go on even then.
func openLog(slots string) (*log, error) {
	state, err := readLog(slots)
	if err != nil {
		return nil, err
	}
	l := &log{path: filepath.Join(slots, logName), state: state, limit: logSlack}
	if rewriteErr := l.rewrite(); rewriteErr != nil {
		l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return nil, errors.Join(rewriteErr, err)
		}
		_ = l.add(false, func() []line { return []line{{Version: logVersion}} }) // a failure is mended by a later rewrite
	}
	return l, nil
}

func (l *log) rewrite() error {
	text := encode(l.lines())
	if err := files.Replace(l.path, text, 0o600); err != nil {
		return err
	}
	if l.file != nil {
		l.file.Close()
	}
	var err error
	l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		l.size = len(text)
		l.limit = 2*len(text) + logSlack
		l.failed = time.Time{}
	}
	return err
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
// Lines that are not flushed outlive this process, but not its host.
func (l *log) add(flush bool, lines func() []line) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	added := lines()
	for _, line := range added {
		l.apply(line)
	}
	lacksLines := !l.failed.IsZero() && time.Since(l.failed) > time.Second
	if l.size > l.limit || lacksLines {
		if l.rewrite() == nil {
			return nil
		}
		l.limit = l.size + logSlack
		l.failed = time.Now()
	}
	written, err := l.file.Write(encode(added))
	l.size += written
	if err == nil && flush {
		err = l.file.Sync()
	}
	if err != nil && l.failed.IsZero() {
		l.failed = time.Now()
	}
	return err
}

// addOptional adds a line that the work does not depend on, so that a full buffer stops nothing.
func (l *log) addOptional(one line) { _ = l.add(false, func() []line { return []line{one} }) }

func (l *log) problems() (conflicts, warnings []model.Problem) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.conflicts), slices.Clip(l.warnings)
}

// commit makes the files' present records durable. The caller does not hold mu.
func (s *Server) commit(files ...*file) error { return s.addRecords(true, files) }

// logUnflushed stores a record without a flush. It is for one whose loss would at worst cost a time, or make the file seem to be in conflict.
func (s *Server) logUnflushed(f *file) { _ = s.addRecords(false, []*file{f}) }

func (s *Server) addRecords(flush bool, files []*file) error {
	if len(files) == 0 {
		return nil
	}
	return s.log.add(flush, func() (lines []line) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, f := range files {
			r := f.record
			r.Open = f.writers > 0
			r.Mode = cmp.Or(f.last.Mode, r.Mode)
			lines = append(lines, line{Record: &r})
		}
		lines[0].Inodes = s.inodes.takeUnlogged()
		return lines
	})
}
