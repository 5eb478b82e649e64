package store

import (
	"fmt"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

func open(t *testing.T, dir string) (*Store, func()) {
	t.Helper()
	s, stop, err := Embedded{Dir: dir}.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s, stop
}

// start returns a store that lasts as long as the test.
func start(t *testing.T, e Embedded) *Store {
	t.Helper()
	t.Parallel()
	e.Dir = t.TempDir()
	s, stop, err := e.Start(t.Context())
	must(t, err)
	t.Cleanup(stop)
	return s
}

func TestMoreThanOneTransactionHoldsSurvivesARestart(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	dir := t.TempDir()
	s, stop := open(t, dir)
	const count = 2*pageSize + 1
	var changes []Change
	for i := range count {
		b := &model.Buffer{Serial: int32(i), Reason: strings.Repeat("x", 20*i)}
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
