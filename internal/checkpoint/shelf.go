package checkpoint

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

const (
	// recordsDir lies among the checkpoints on central storage. It has a record of each, and those that are on their way in or out.
	recordsDir    = ".dac-checkpoints"
	recordVersion = 1
	draftSuffix   = ".draft"
	trashSuffix   = ".trash"
)

// A record shows that we wrote a checkpoint. It is written before the checkpoint gets its name.
type record struct {
	Version int `json:"version"`
	version
	Content string `json:"content"`

	// path is the record's own, and with a suffix that of its draft or its trash.
	path string
}

// A shelf is a destination directory.
type shelf struct {
	dir  string
	step func()
}

func (s shelf) entry(r record) string { return filepath.Join(s.dir, string(r.Name)) }

func (s shelf) newRecord(v version) (record, error) {
	dir := filepath.Join(s.dir, recordsDir)
	return record{Version: recordVersion, version: v, path: filepath.Join(dir, rand.Text()+".json")}, os.MkdirAll(dir, 0o777)
}

// records lists them, newest first.
func (s shelf) records() ([]record, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, recordsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []record
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), ".json") {
			continue
		}
		r := record{path: filepath.Join(s.dir, recordsDir, e.Name())}
		text, err := os.ReadFile(r.path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = json.Unmarshal(text, &r)
		}
		switch name := string(r.Name); {
		case err != nil:
			return nil, fmt.Errorf("read %s: %w; remove it to disown its checkpoint", r.path, err)
		case r.Version != recordVersion:
			return nil, fmt.Errorf("%s has format %d, and this release reads %d; run the release that wrote it", r.path, r.Version, recordVersion)
		case !isHidden(name) && filepath.Base(name) == name:
			all = append(all, r)
		}
	}
	slices.SortFunc(all, func(a, b record) int { return b.compare(a.version) })
	return all, nil
}

// holds reports whether path is still the checkpoint that the record describes.
func (s shelf) holds(path string, r record) (bool, error) {
	found, err := surveyOf(path, s.step)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return found.content == r.Content, err
}

// publish gives a flushed draft its name. It can be repeated after a crash.
func (s shelf) publish(r record, all []record) error {
	if _, err := os.Lstat(s.entry(r)); err == nil {
		ours := false
		for _, old := range all {
			if !ours && string(old.Name) == string(r.Name) && old.path != r.path {
				if ours, err = s.holds(s.entry(old), old); err != nil {
					return err
				} else if ours {
					defer func() { _ = s.forget(old) }() // or else tidy does it
				}
			}
		}
		if !ours {
			return errors.Join(fmt.Errorf("%s is not a checkpoint as we wrote it, and is left alone; move it away", s.entry(r)), s.forget(r))
		}
		if err := moveTree(s.entry(r), r.path+trashSuffix); err != nil {
			return err
		}
	}
	if err := moveTree(r.path+draftSuffix, s.entry(r)); err != nil {
		return err
	}
	return errors.Join(flush(s.dir), removeTree(r.path+trashSuffix))
}

func (s shelf) save(r record) error {
	text, err := json.Marshal(r)
	if err == nil {
		err = renameio.WriteFile(r.path, text, 0o644, renameio.WithTempDir(filepath.Dir(r.path)))
	}
	return errors.Join(err, flush(filepath.Dir(r.path)))
}

// forget removes a record last, so that a crash leaves nothing that is not accounted for.
func (s shelf) forget(r record) error {
	if err := errors.Join(removeTree(r.path+draftSuffix), removeTree(r.path+trashSuffix)); err != nil {
		return err
	}
	return os.RemoveAll(r.path)
}

// tidy finishes what a crash has cut short, keeps the newest whole checkpoints, and returns them.
// One that somebody has changed is theirs from then on.
func (s shelf) tidy(keep int) (kept []record, err error) {
	all, err := s.records()
	if err != nil {
		return nil, err
	}
	for _, r := range all {
		if drafted, _ := s.holds(r.path+draftSuffix, r); drafted { // one that cannot be read is no draft
			_ = s.publish(r, all) // what it does not achieve shows below
		}
		whole, err := s.holds(s.entry(r), r)
		if err != nil {
			return nil, err
		}
		duplicate := slices.ContainsFunc(kept, func(k record) bool { return string(k.Name) == string(r.Name) })
		if whole && !duplicate && len(kept) < keep {
			kept = append(kept, r)
			continue
		}
		if whole && !duplicate { // it loses its name before its files, so no part of it is ever taken for the whole
			err = errors.Join(removeTree(r.path+trashSuffix), moveTree(s.entry(r), r.path+trashSuffix))
		}
		if err == nil {
			err = s.forget(r)
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// Newest returns the path of the newest whole checkpoint in a destination, or "". It removes none.
func Newest(destination string, step func()) (string, error) {
	s := shelf{destination, step}
	kept, err := s.tidy(math.MaxInt)
	if len(kept) == 0 {
		return "", err
	}
	return s.entry(kept[0]), nil
}
