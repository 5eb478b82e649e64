package store

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"dataaccelerator/internal/buffer"
)

func open(t *testing.T, dir string) (*Store, func()) {
	t.Helper()
	s, stop, err := Embed(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return s, stop
}

func TestMoreThanOneTransactionHoldsSurvivesARestart(t *testing.T) {
	dir := t.TempDir()
	s, stop := open(t, dir)
	const count = 2*pageSize + 1
	var changes []Change
	for i := range count {
		b := &buffer.Buffer{Serial: int32(i), Reason: strings.Repeat("x", 20*i)}
		changes = append(changes, Buffers.Put(fmt.Sprintf("%05d", i), b))
	}
	if err := s.Commit(t.Context(), changes); err != nil {
		t.Fatal(err)
	}
	stop()

	s, stop = open(t, dir)
	defer stop()
	records, err := Buffers.Load(t.Context(), s)
	if err != nil || len(records) != count {
		t.Fatalf("%d records, %v", len(records), err)
	}
	for i, b := range records {
		if int(b.Serial) != i || len(b.Reason) != 20*i {
			t.Fatalf("record %d has serial %d", i, b.Serial)
		}
	}
}

func TestFormats(t *testing.T) {
	s, stop := open(t, t.TempDir())
	defer stop()
	put := func(value string) {
		t.Helper()
		if _, err := s.kv.Put(t.Context(), Buffers.prefix+"a", value); err != nil {
			t.Fatal(err)
		}
	}

	fixture, err := os.ReadFile("testdata/buffer-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	put(string(fixture))
	records, err := Buffers.Load(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	if again := Buffers.Put("a", records[0])[0].ValueBytes(); string(again) != strings.TrimSpace(string(fixture)) {
		t.Errorf("format 1 does not open whole; it reads back as\n%s", again)
	}

	put(`{"version":2,"record":{}}`)
	if _, err := Buffers.Load(t.Context(), s); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer record gave %v", err)
	}
}
