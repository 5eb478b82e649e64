package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A Drain copies one job's checkpoints.
type Drain struct {
	Source, Destination string
	Marker              string
	Keep                int
	// Run tells this job's unfinished draft from that of another with the same destination.
	Run string
	// Copy makes a durable copy of a file or a tree.
	Copy func(ctx context.Context, from, to string) error
	// Step is called for each piece of other work.
	Step func()

	// settled is the newest version that needs nothing more.
	settled *version
}

// abandonedAfter is when the draft of another run is taken to be left over.
const abandonedAfter = 7 * 24 * time.Hour

var errRewritten = errors.New("it changed while it was drained")

// Once drains the newest complete checkpoint, unless central storage has that or a newer one.
// It returns the name if it did, and the names of newer entries that were written after their marks.
func (d *Drain) Once(ctx context.Context) (drained string, unfinished []string, err error) {
	candidates, err := complete(d.Source, d.Marker)
	if err != nil {
		return "", nil, err
	}
	for _, c := range candidates {
		if d.settled != nil && c.compare(*d.settled) <= 0 {
			break
		}
		path := filepath.Join(d.Source, string(c.Name))
		before, err := surveyOf(path, d.Step)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", unfinished, err
		}
		if before.writtenSince(c.marked) {
			unfinished = append(unfinished, string(c.Name))
			continue
		}
		copied, err := d.drain(ctx, c.version, before)
		if err != nil {
			return "", unfinished, fmt.Errorf("checkpoint %s: %w", c.Name, err)
		}
		// Within a second of a mark in whole seconds, the same name could be marked again unseen.
		if time.Since(c.marked) > 2*time.Second {
			d.settled = &c.version
		}
		if copied {
			drained = string(c.Name)
		}
		break
	}
	return drained, unfinished, nil
}

func (d *Drain) drain(ctx context.Context, v version, before survey) (copied bool, err error) {
	s := shelf{d.Destination, d.Step}
	kept, err := s.tidy(d.Keep)
	if err != nil {
		return false, err
	}
	if len(kept) > 0 {
		if order := v.compare(kept[0].version); order < 0 || order == 0 && before.content == kept[0].Content {
			return false, nil
		}
	}
	r, err := s.newRecord(v)
	if err != nil {
		return false, err
	}
	// A copy that is killed leaves this, where the same run finds it again.
	partial := filepath.Join(filepath.Dir(r.path), d.Run+".partial")
	if err := removePartials(partial); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, removeTree(partial)) }()
	source, draft := filepath.Join(d.Source, string(v.Name)), filepath.Join(partial, "copy")
	if err := d.Copy(ctx, source, draft); err != nil {
		return false, err
	}
	if after, err := surveyOf(source, d.Step); err != nil || after.state != before.state {
		return false, errRewritten
	}
	made, err := surveyOf(draft, d.Step)
	if r.Content = made.content; err == nil {
		err = s.save(r)
	}
	if err == nil {
		err = moveTree(draft, r.path+draftSuffix)
	}
	if err == nil {
		err = s.publish(r, kept)
	}
	if err == nil {
		_, err = s.tidy(d.Keep)
	}
	return err == nil, err
}

// removePartials removes a run's own, and those that others have abandoned.
func removePartials(own string) error {
	entries, err := os.ReadDir(filepath.Dir(own))
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasSuffix(e.Name(), ".partial") && time.Since(info.ModTime()) > abandonedAfter {
			_ = removeTree(filepath.Join(filepath.Dir(own), e.Name())) // it may be another user's
		}
	}
	return errors.Join(err, removeTree(own))
}
