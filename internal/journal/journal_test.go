package journal_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"dataaccelerator/internal/journal"
)

type job struct {
	t                   *testing.T
	source, destination string
	follower            *journal.Follower
	moved               atomic.Int64
}

func newJob(t *testing.T) *job {
	j := &job{t: t, source: t.TempDir(), destination: t.TempDir()}
	j.restart()
	return j
}

func (j *job) restart() {
	j.follower = &journal.Follower{Source: j.source, Destination: j.destination, Moved: func(n int64) { j.moved.Add(n) }}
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
	copies, err := filepath.Glob(j.destination + "/*")
	j.must(err)
	for i, path := range copies {
		text, err := os.ReadFile(path)
		j.must(err)
		copies[i] = filepath.Base(path) + "=" + string(text)
	}
	if got, moved := strings.Join(copies, " "), j.moved.Swap(0); got != want || moved != wantMoved {
		j.t.Fatalf("%d bytes moved and gave %q, want %d and %q", moved, got, wantMoved, want)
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
