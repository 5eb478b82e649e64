package refresh_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/service/dataset/store"
)

// sampleFiles counts a file with several names once.
const sampleFiles = 311

// many returns a source of so many files of one size.
func many(t *testing.T, count, size int) string {
	top := t.TempDir()
	for i := range count {
		write(t, filepath.Join(top, fmt.Sprint(i%7), fmt.Sprint(i)), noise(byte(i), size))
	}
	return top
}

func nameOf(i int) string { return fmt.Sprint(i%7, "/", i) }

func TestAVersionIsItsSource(t *testing.T) {
	s := newSet(t, datasettest.Sample(t))
	first := s.wantSource(sampleFiles, func(o *refresh.Options) { o.Verify = true })
	s.fsck(first.Dataset.Name)
	if v := first.Dataset; v.Files != sampleFiles || v.Bytes != first.Bytes || v.Stored > v.Bytes-datasettest.SparseSize+2*model.MiB || !first.Verified {
		t.Errorf("the version is %+v after %+v", v, first)
	}
	if again := s.wantSource(0); *again.Dataset != *first.Dataset {
		t.Errorf("an unchanged source gave %+v after %+v", again.Dataset, first.Dataset)
	}
}

func TestAnEmptySource(t *testing.T) {
	s := newSet(t, t.TempDir())
	s.fsck(s.wantSource(0).Dataset.Name)
}

func TestOnlyWhatDiffersIsFetched(t *testing.T) {
	s := newSet(t, many(t, 100, 20_000))
	first := s.wantSource(100)
	was, before := describe(t, s.source), s.stored()
	s.InUse = []string{first.Dataset.Name}
	for i := range 10 {
		rewrite(t, s.in(nameOf(i)), 200)
	}
	must(t, os.Remove(s.in(nameOf(50))))
	if second := s.wantSource(10); second.Bytes != 200_000 {
		t.Errorf("%d bytes were fetched", second.Bytes)
	}
	equal(t, was, s.read(first.Dataset.Name))
	if added := s.stored() - before; added > before/5 {
		t.Errorf("the second version added %d bytes to %d", added, before)
	}
}

func TestDeadDataIsReclaimed(t *testing.T) {
	s := newSet(t, many(t, 40, 40_000))
	s.wantSource(40)
	fresh := s.stored()
	for round := range 25 {
		for i := range 4 {
			rewrite(t, s.in(nameOf((round*3+i*11)%40)), byte(100+round))
		}
		v := s.version(s.wantSource(4).Dataset.Name)
		if now := s.stored(); now > 2*fresh {
			t.Fatalf("round %d: %d bytes in %d packs hold what took %d at first", round, now, len(v.Packs), fresh)
		}
	}
	for i := 1; i < 40; i++ {
		must(t, os.Remove(s.in(nameOf(i))))
	}
	s.wantSource(0)
	if now := s.stored(); now > fresh/10 {
		t.Errorf("%d bytes hold one file", now)
	}
}

func TestSmallChangesDoNotPileUpPacks(t *testing.T) {
	s := newSet(t, many(t, 1, 8<<20))
	s.refresh()
	for i := range 20 {
		write(t, s.in(fmt.Sprint("new", i)), []byte("new"))
		if packs := len(s.version(s.wantSource(1).Dataset.Name).Packs); packs > 10 {
			t.Fatalf("after %d changes there are %d packs", i+1, packs)
		}
	}
}

func TestLinksLeadWhereTheyDid(t *testing.T) {
	outside := t.TempDir()
	s := newSet(t, filepath.Join(outside, "source"))
	write(t, s.in("d/file"), nil)
	write(t, s.in("../beside"), nil)
	must(t, errors.Join(os.Symlink(s.in("d/file"), s.in("d/absolute")), os.Symlink("../../beside", s.in("d/out")), os.Symlink("source", outside+"/alias")))
	s.source = outside + "/alias"
	tree := s.read(s.refresh().Dataset.Name)
	if in, out := tree["d/absolute"].Contents, tree["d/out"].Contents; in != "file" || out != outside+"/beside" {
		t.Errorf("the links lead to %q and %q", in, out)
	}
}

func TestAPipeIsLeftOutAndNamed(t *testing.T) {
	s := newSet(t, many(t, 1, 1))
	must(t, unix.Mkfifo(s.in("pipe"), 0o600))
	transfer := s.refresh()
	if _, found := s.read(transfer.Dataset.Name)["pipe"]; found || len(transfer.Skipped) != 1 || transfer.Skipped[0].Path != s.in("pipe") {
		t.Errorf("skipped: %+v", transfer.Skipped)
	}
}

func TestABadSourceIsNamed(t *testing.T) {
	s := newSet(t, "")
	top := t.TempDir()
	must(t, unix.Mkfifo(top+"/pipe", 0o600))
	write(t, top+"/text", []byte(strings.Repeat("no archive ", 100)))
	for name, want := range map[string]string{"missing": "no such file", "pipe": "neither a directory nor an archive", "text": "no tar"} {
		s.source = filepath.Join(top, name)
		if _, err := s.try(t.Context()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), s.source) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

// afterListing runs once the source has been listed, which is when a refresh first asks how much room it has.
func afterListing(do func()) func(*refresh.Options) {
	return func(o *refresh.Options) {
		room, done := o.Room, false
		o.Room = func() model.Size {
			if !done {
				done = true
				do()
			}
			return room()
		}
	}
}

func TestAFileThatChangesAfterTheListingIsReadAsItThenIs(t *testing.T) {
	s := newSet(t, many(t, 5, 5000))
	must(t, os.Link(s.in(nameOf(3)), s.in("second name")))
	transfer := s.refresh(afterListing(func() {
		write(t, s.in(nameOf(1)), noise(9, 50_000))
		must(t, os.Remove(s.in(nameOf(2))))
		write(t, s.in(nameOf(3)), []byte("short"))
	}))
	want, got := describe(t, s.source), s.read(transfer.Dataset.Name)
	want["2"] = got["2"]                         // its time is that of the listing
	got.Link([]string{nameOf(3), "second name"}) // they are read as two files
	equal(t, want, got)
	if transfer.WarningCount != 1 || transfer.Files != 5 {
		t.Errorf("the refresh was %+v", transfer)
	}
	s.wantSource(0)
}

func TestAnotherReaderSharesThePacks(t *testing.T) {
	s := newSet(t, many(t, 20, 50_000))
	owners := s.wantSource(20)
	before := s.stored()
	s.Owner = 1234
	guests := s.wantSource(0, func(o *refresh.Options) { o.Reader = "guest" })
	if v := s.version(guests.Dataset.Name); v.Owner != 1234 || s.stored() > before+before/10 {
		t.Errorf("the guest has %+v, and the set has grown from %d to %d", v, before, s.stored())
	}
	if again := s.wantSource(0); again.Dataset.Name != owners.Dataset.Name {
		t.Errorf("the owner has lost its version")
	}
}

func TestDamageIsFetchedAgain(t *testing.T) {
	s := newSet(t, many(t, 20, 5000))
	v := s.version(s.wantSource(20).Dataset.Name)
	for _, spoil := range []func(store.Version) error{
		func(v store.Version) error { return os.Truncate(filepath.Join(s.dir(), v.Packs[0].Name), 4096) },
		func(v store.Version) error { return os.Remove(filepath.Join(s.dir(), v.IndexFile())) },
		func(v store.Version) error { return os.Truncate(filepath.Join(s.dir(), v.Name+".json"), 10) },
	} {
		must(t, spoil(v))
		v = s.version(s.wantSource(20).Dataset.Name)
	}
}

func TestItAsksForRoomBeforeItWrites(t *testing.T) {
	s := newSet(t, many(t, 100, 30_000))
	var room atomic.Int64
	s.wantSource(100, func(o *refresh.Options) {
		o.Room = func() model.Size { return model.Size(room.Load()) }
		o.Progress = func(p model.Transfer) {
			if p.Need != nil && room.Load() == 0 && s.stored() == 0 {
				room.Store(int64(p.Need.Least))
			}
		}
	})
	if asked := room.Load(); asked < s.stored() || asked > s.stored()*11/10 {
		t.Errorf("it asked for %d bytes, and took %d", asked, s.stored())
	}
}

func TestAnUnpackedSet(t *testing.T) {
	s := newSet(t, datasettest.Sample(t))
	s.Unpacked = true
	first := s.refresh()
	was, running := describe(t, s.source).ReadOnly(), s.linked(first.Dataset.Name)
	equal(t, was, describe(t, running))

	// A job can write to a file of its user's after a chmod. The next job must not get that.
	spoilt := filepath.Join(s.linked(s.refresh().Dataset.Name), "block")
	must(t, errors.Join(os.Chmod(spoilt, 0o600), os.WriteFile(spoilt, noise(1, 4096), 0)))
	equal(t, was, describe(t, s.linked(s.refresh().Dataset.Name)))

	s.InUse = []string{s.refresh().Dataset.Name}
	running = s.linked(s.InUse[0])
	rewrite(t, s.in("a/more"), 77)
	changed := s.refresh()
	equal(t, describe(t, s.source).ReadOnly(), describe(t, s.linked(changed.Dataset.Name)))
	equal(t, was, describe(t, running))
	if changed.Files != 1 {
		t.Errorf("%d files were fetched", changed.Files)
	}
}
