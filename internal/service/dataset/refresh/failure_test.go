package refresh_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/service/dataset/store"
)

// A dyingStore does nothing from some call on, as if the process had been killed there.
type dyingStore struct {
	store.Store
	calls *atomic.Int64
	// catalogBytes is how much of the catalog gets through if the fatal call is the commit.
	catalogBytes int64
}

var errKilled = errors.New("killed")

func (d dyingStore) dead() bool { return d.calls.Add(-1) < 0 }

func (d dyingStore) Sweep() (store.Holdings, error) {
	if d.dead() {
		return store.Holdings{}, errKilled
	}
	return d.Store.Sweep()
}

func (d dyingStore) Open(name string) (*os.File, error) {
	if d.dead() {
		return nil, errKilled
	}
	return d.Store.Open(name)
}

func (d dyingStore) CreatePack() (*os.File, error) {
	if d.dead() {
		return nil, errKilled
	}
	return d.Store.CreatePack()
}

func (d dyingStore) Commit(v store.Version, catalog *os.File) (store.Version, error) {
	if !d.dead() {
		return d.Store.Commit(v, catalog)
	}
	from, to, err := os.Pipe()
	if err != nil {
		return v, err
	}
	defer from.Close()
	_, err = io.CopyN(to, catalog, d.catalogBytes)
	if err := errors.Join(err, to.Close()); err != nil {
		return v, err
	}
	if _, err := d.Store.Commit(v, from); err == nil {
		return v, nil // the test then finds a wrong version
	}
	return v, errKilled
}

func TestAHalfBuiltVersionIsNeverSeen(t *testing.T) {
	s := newSet(t, many(t, 30, 9000))
	s.InUse = []string{s.wantSource(30).Dataset.Name}
	running, fresh := describe(t, s.source), s.stored()
	for calls := int64(0); ; calls++ {
		for i := range 20 { // enough for the rest to be repacked
			rewrite(t, s.in(nameOf(i)), byte(calls))
		}
		dying := dyingStore{calls: new(atomic.Int64), catalogBytes: 300 + calls}
		dying.calls.Store(calls)
		_, err := s.try(t.Context(), func(o *refresh.Options) { dying.Store, o.Store = o.Store, &dying })
		equal(t, running, s.read(s.InUse[0]))
		equal(t, describe(t, s.source), s.read(s.refresh().Dataset.Name))
		if now := s.stored(); now > 3*fresh {
			t.Fatalf("after a death at call %d, two versions of %d bytes take %d", calls, fresh, now)
		}
		if err == nil && calls >= 4 {
			return
		} else if !errors.Is(err, errKilled) {
			t.Fatalf("a death at call %d gave %v", calls, err)
		}
	}
}

func TestAStoppedRefreshMakesNoVersion(t *testing.T) {
	s := newSet(t, many(t, 30, 9000))
	ctx, stop := context.WithCancel(t.Context())
	transfer, err := s.try(ctx, afterListing(stop))
	manifests, _ := filepath.Glob(s.dir() + "/*.json")
	if !errors.Is(err, context.Canceled) || transfer.Dataset != nil || len(manifests) > 0 {
		t.Fatalf("it gave %v, and left %v", err, manifests)
	}
	s.wantSource(30)
}

func TestARefreshThatWasGivenUpSparesItsSuccessor(t *testing.T) {
	s := newSet(t, many(t, 10, 9000))
	s.Attempt = 5
	later, want := s.wantSource(10).Dataset.Name, describe(t, s.source)
	for i := range 10 {
		rewrite(t, s.in(nameOf(i)), 1)
	}
	s.Attempt = 2
	s.refresh()
	equal(t, want, s.read(later))
}
