package mover

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReleasedFormatsOpen(t *testing.T) {
	text, err := os.ReadFile("testdata/journal-v1")
	must(t, err)
	path := filepath.Join(t.TempDir(), "journal")
	put(t, path, string(text))
	j, err := openJournal(Options{Journal: path}, &tally{})
	must(t, err)
	j.close()
	if j.token != "7YH7IPIAQE2F" || len(j.proofs) != 1 || len(j.hidden)+len(j.directories) != 1 {
		t.Errorf("it has the token %s, %d proofs, %q and %v", j.token, len(j.proofs), j.hidden, j.directories)
	}
	wantContent(t, path, string(text))
}
