package mover

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/model"
)

// namedFailures is how many failures the text of Copy's error spells out.
const namedFailures = 5

// A tally counts what has happened. It is safe for concurrent use.
type tally struct {
	files, bytes           atomic.Int64
	foundFiles, foundBytes atomic.Int64
	resumed, untouched     atomic.Int64
	// partial is what helpers have done of their unfinished parts.
	partial atomic.Int64
	// steps grows with any work at all. A copy stalls when it stands still.
	steps atomic.Int64

	mu                          sync.Mutex
	failures, skipped           []model.Problem
	failureCount, skippedCount  int64
	conflicts, warnings         []model.Problem
	conflictCount, warningCount int64
	causes                      []error
	byHelper                    map[string]model.Size
}

func (t *tally) step() { t.steps.Add(1) }

func (t *tally) found(size int64) {
	t.foundFiles.Add(1)
	t.foundBytes.Add(size)
}

// forget takes back a file that was found, and needs no copy.
func (t *tally) forget(size int64) {
	t.foundFiles.Add(-1)
	t.foundBytes.Add(-size)
}

func (t *tally) fail(path string, err error) {
	t.step()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failureCount++
	if len(t.failures) < model.MaxListed {
		t.failures = append(t.failures, model.Problem{Path: path, Reason: err.Error()})
		t.causes = append(t.causes, err)
	} else if len(t.causes) == model.MaxListed && outage.Is(err) {
		t.causes = append(t.causes, err) // one is enough to make the whole copy an outage
	}
}

func (t *tally) helped(host string, bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byHelper == nil {
		t.byHelper = map[string]model.Size{}
	}
	t.byHelper[host] += model.Size(bytes)
}

func (t *tally) skip(path, reason string)     { t.add(&t.skipped, &t.skippedCount, path, reason) }
func (t *tally) conflict(path, reason string) { t.add(&t.conflicts, &t.conflictCount, path, reason) }

// warn counts all the reasons for one path as one warning.
func (t *tally) warn(path string, reasons ...string) {
	if len(reasons) > 0 {
		t.add(&t.warnings, &t.warningCount, path, strings.Join(reasons, "; "))
	}
}

func (t *tally) add(list *[]model.Problem, count *int64, path, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*count++
	if len(*list) < model.MaxListed {
		*list = append(*list, model.Problem{Path: path, Reason: reason})
	}
}

func (t *tally) snapshot() model.Transfer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return model.Transfer{
		Files: t.files.Load(), Bytes: model.Size(t.bytes.Load() + t.partial.Load()), Helpers: maps.Clone(t.byHelper),
		FoundFiles: t.foundFiles.Load(), FoundBytes: model.Size(t.foundBytes.Load()),
		Resumed:  t.resumed.Load(),
		Failures: slices.Clone(t.failures), FailureCount: t.failureCount,
		Untouched: t.untouched.Load(),
		Conflicts: slices.Clone(t.conflicts), ConflictCount: t.conflictCount,
		Warnings: slices.Clone(t.warnings), WarningCount: t.warningCount,
		Skipped: slices.Clone(t.skipped), SkippedCount: t.skippedCount,
	}
}

// err names the first failures, and wraps the causes of all that are listed, and an outage among the rest.
func (t *tally) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failureCount == 0 {
		return nil
	}
	var texts []string
	for _, p := range t.failures[:min(namedFailures, len(t.failures))] {
		texts = append(texts, fmt.Sprintf("%q: %s", p.Path, p.Reason))
	}
	if more := t.failureCount - int64(len(texts)); more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return &failuresError{"could not copy " + strings.Join(texts, "; "), slices.Clone(t.causes)}
}

type failuresError struct {
	text   string
	causes []error
}

func (e *failuresError) Error() string   { return e.text }
func (e *failuresError) Unwrap() []error { return e.causes }
