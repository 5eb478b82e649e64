package journal_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"dataaccelerator/internal/service/journal"
	"dataaccelerator/internal/transfer/mover"
)

type job struct {
	t                   *testing.T
	source, destination string
	follower            *journal.Follower
	moved               atomic.Int64
	id                  string
	// told holds the paths of warnings and conflicts.
	told sync.Map
}

func newJob(t *testing.T) *job {
	return newJobTo(t, "7", t.TempDir())
}

func newJobTo(t *testing.T, id, destination string) *job {
	j := &job{t: t, id: id, source: filepath.Join(t.TempDir(), "logs"), destination: destination}
	j.must(os.Mkdir(j.source, 0o755))
	j.restart()
	return j
}

func (j *job) restart() {
	tell := func(path, _ string) { j.told.Store(path, true) }
	j.follower = &journal.Follower{
		Source: j.source, Destination: j.destination, Job: j.id, View: mover.View{Buffers: []string{filepath.Dir(j.source)}},
		Moved: func(n int64) { j.moved.Add(n) }, Warn: tell, Conflict: tell,
	}
}

func (j *job) must(errs ...error) {
	j.t.Helper()
	if err := errors.Join(errs...); err != nil {
		j.t.Fatal(err)
	}
}

func (j *job) add(text string) {
	f, err := os.OpenFile(filepath.Join(j.source, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	j.must(err)
	_, err = f.WriteString(text)
	j.must(err, f.Close())
}

// pass compares the copies, as NAME=TEXT, and the bytes that one pass moved.
func (j *job) pass(want string, wantMoved int64) {
	j.t.Helper()
	j.must(j.follower.Pass(j.t.Context()))
	if got, moved := j.copies(), j.moved.Swap(0); got != want || moved != wantMoved {
		j.t.Fatalf("%d bytes moved and gave %q, want %d and %q", moved, got, wantMoved, want)
	}
}

func (j *job) copies() string {
	j.t.Helper()
	copies, err := filepath.Glob(j.destination + "/*")
	j.must(err)
	for i, path := range copies {
		copies[i] = filepath.Base(path) + "=" + j.read(path)
	}
	return strings.Join(copies, " ")
}

func (j *job) read(path string) string {
	j.t.Helper()
	text, err := os.ReadFile(path)
	j.must(err)
	return string(text)
}

// end stops the follower, and has a new one finish, as the stage-out does.
func (j *job) end() {
	j.t.Helper()
	j.must(j.follower.Close(j.t.Context()))
	j.restart()
	j.must(j.follower.Finish(j.t.Context()))
}

func (j *job) want(copies string, told ...string) {
	j.t.Helper()
	if got := j.copies(); got != copies {
		j.t.Errorf("the copies are %q, want %q", got, copies)
	}
	for _, name := range told {
		if _, ok := j.told.Load(filepath.Join(j.destination, name)); !ok {
			j.t.Errorf("nothing was said of %s", name)
		}
	}
}

func TestOnlyNewBytesMoveEvenAfterACrash(t *testing.T) {
	j := newJob(t)
	j.add("abc")
	j.pass("log=abc", 3)
	j.pass("log=abc", 0)
	j.add("de")
	j.pass("log=abcde", 2)
	j.must(os.Truncate(j.destination+"/log", 4)) // the last write was cut short
	j.restart()
	j.pass("log=abcde", 1)
}

func TestRotationAndTruncationLoseNothingSaved(t *testing.T) {
	j := newJob(t)
	j.add("one")
	j.pass("log=one", 3)
	j.add("!")
	j.must(os.Rename(j.source+"/log", j.source+"/log.1"))
	j.add("two")
	j.pass("log=two log.1=one!", 4)
	j.must(os.Truncate(j.source+"/log", 0))
	j.add("three")
	j.pass("log=three log.1=one! log.~1~=two", 5)
	j.must(os.Remove(j.source + "/log.1"))
	j.pass("log=three log.1=one! log.~1~=two", 0)
}
