package agent

import (
	"errors"
	"fmt"
	"io/fs"
)

const termVersion = 1

type storedTerm struct {
	Version int   `json:"version"`
	Term    int64 `json:"term"`
}

// Acknowledge refuses a leader that has been deposed, and stores a new one's
// term before any of its orders is obeyed. Zero is a controller that has no rivals.
func (h *Host) Acknowledge(term int64) error {
	if term == 0 {
		return nil
	}
	var seen storedTerm
	if err := readVersioned(h.TermFile, termVersion, &seen); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch {
	case term < seen.Term:
		return fmt.Errorf("that controller has been deposed: its term is %d, and %s has %d", term, h.TermFile, seen.Term)
	case term > seen.Term:
		return h.writeDurably(h.TermFile, storedTerm{termVersion, term})
	}
	return nil
}
