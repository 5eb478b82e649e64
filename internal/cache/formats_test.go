package cache

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"dataaccelerator/internal/buffer"
)

func TestReleasedFormatsOpen(t *testing.T) {
	text, err := os.ReadFile("testdata/log-v1")
	if err != nil {
		t.Fatal(err)
	}
	read := func(text []byte) ([]record, []buffer.Problem, error) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "log"), text, 0o600); err != nil {
			t.Fatal(err)
		}
		return readLog(dir)
	}
	records, conflicts, err := read(text)
	if err != nil || len(records) != 1 || len(conflicts) != 1 {
		t.Fatalf("got %v and %v: %v", records, conflicts, err)
	}
	for _, l := range []line{{Record: &records[0]}, {Conflict: &conflicts[0]}} {
		if again := encode([]line{l}); !bytes.Contains(text, again) {
			t.Errorf("a line reads back as %s", again)
		}
	}
	if _, _, err := read(bytes.Replace(text, []byte(`"version":1`), []byte(`"version":99`), 1)); err == nil {
		t.Error("a newer log was read")
	}
}
