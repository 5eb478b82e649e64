package journal_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// tick lets the kernel's clock for file times move on.
func tick() { time.Sleep(15 * time.Millisecond) }

// overwrite changes bytes in place, and keeps the size and the time.
func (j *job) overwrite(path, text string, at int64) {
	j.t.Helper()
	tick()
	info, err := os.Stat(path)
	j.must(err)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	j.must(err)
	_, err = f.WriteAt([]byte(text), at)
	j.must(err, f.Close(), os.Chtimes(path, time.Time{}, info.ModTime()))
}

func TestAWriteInTheMiddleArrivesInTheEnd(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		j := newJob(t)
		j.add(strings.Repeat("x", 3<<20))
		j.must(j.follower.Pass(t.Context()))
		j.overwrite(j.source+"/log", "changed", 2<<20)
		j.add("more")
		j.must(j.follower.Pass(t.Context()))
		if restarts {
			j.restart()
		}
		j.must(j.follower.Finish(t.Context()))
		if j.read(j.destination+"/log") != j.read(j.source+"/log") {
			t.Error("the copy is not true")
		}
	}
}

func TestAChangeThatKeepsSizeAndTimeIsFollowed(t *testing.T) {
	j := newJob(t)
	j.add("abc")
	j.pass("log=abc", 3)
	j.overwrite(j.source+"/log", "X", 1)
	j.pass("log=aXc log.~1~=abc", 3)
}

func TestLastBytesOutliveTheName(t *testing.T) {
	for name, c := range map[string]struct {
		then func(log string) error
		want string
	}{
		"removed":    {os.Remove, "log=one!"},
		"moved away": {func(log string) error { return os.Rename(log, filepath.Dir(log)+".away") }, "log=one!"},
		"renamed":    {func(log string) error { return os.Rename(log, log+".done") }, "log.done=one!"},
		"replaced": {func(log string) error { return errors.Join(os.Remove(log), os.WriteFile(log, []byte("two"), 0o644)) },
			"log=two log.~1~=one!"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, passes := range []bool{true, false} {
				j := newJob(t)
				j.add("one")
				j.pass("log=one", 3)
				j.add("!")
				j.must(c.then(j.source + "/log"))
				if passes {
					j.must(j.follower.Pass(t.Context()))
				}
				j.end()
				j.want(c.want)
			}
		})
	}
}

func TestNoOtherFileIsWrittenThroughTheName(t *testing.T) {
	for name, link := range map[string]func(string, string) error{"symbolic": os.Symlink, "hard": os.Link} {
		j := newJob(t)
		j.must(os.WriteFile(j.destination+"/a", []byte("head"), 0o644), link(j.destination+"/a", j.destination+"/log"))
		tick()
		j.add("head and more")
		j.end()
		t.Log(name)
		j.want("a=head log=head and more log.~1~=head", "log")
	}
}

func TestAnOutsideEditKeepsTheName(t *testing.T) {
	j := newJob(t)
	j.add("abc")
	j.pass("log=abc", 3)
	j.overwrite(j.destination+"/log", "X", 1)
	j.add("d")
	j.pass("log=aXc log.conflict-7=abcd", 4)
	j.add("e")
	j.told.Clear()
	j.end()
	j.want("log=aXc log.conflict-7=abcde", "log")

	// The same, when only the stage-out can notice.
	j = newJob(t)
	j.add("abc")
	j.pass("log=abc", 3)
	tick()
	j.must(os.WriteFile(j.destination+"/log", []byte("a note"), 0o644))
	j.end()
	j.want("log=a note log.conflict-7=abc", "log")
}

func TestJobsWithOneDestinationAllKeepTheirLogs(t *testing.T) {
	destination := t.TempDir()
	var jobs []*job
	var running sync.WaitGroup
	for _, id := range []string{"1", "2", "3"} {
		j := newJobTo(t, id, destination)
		jobs = append(jobs, j)
		j.add("the same header\n")
		running.Go(func() {
			for range 10 {
				_ = j.follower.Pass(t.Context()) // a pass that meets another is repeated
				j.add(id)
			}
		})
	}
	running.Wait()
	for _, j := range jobs {
		j.end()
	}
	copies := jobs[0].copies() + " "
	for _, j := range jobs {
		if !strings.Contains(copies, "="+j.read(j.source+"/log")+" ") {
			t.Errorf("job %s has no copy among %q", j.id, copies)
		}
	}
	if n := strings.Count(copies, "="); n > 9 {
		t.Errorf("the jobs kept displacing each other: %q", copies)
	}
}

func TestALaterRunsLogIsSpared(t *testing.T) {
	j := newJob(t)
	j.must(os.WriteFile(j.destination+"/log", []byte("later"), 0o644))
	j.add("held")
	j.follower.SpareAfter = time.Now().Add(-time.Minute)
	j.must(j.follower.Finish(t.Context()))
	j.want("log=later log.conflict-7=held", "log")
}

func TestLinksWorkAfterwards(t *testing.T) {
	j, central := newJob(t), t.TempDir()
	buffer := strings.TrimSuffix(j.source, "/logs")
	j.add("log")
	j.must(os.WriteFile(central+"/input", []byte("input"), 0o644), os.WriteFile(j.destination+"/mesh", []byte("mesh"), 0o644),
		os.Mkdir(buffer+"/rank", 0o755), os.WriteFile(buffer+"/rank/0", []byte("rank"), 0o644), os.Symlink("..", buffer+"/rank/loop"),
		os.Link(j.source+"/log", j.source+"/hard"), os.Symlink(j.source+"/log", j.source+"/latest"), os.Symlink("../rank", j.source+"/ranks"),
		os.Symlink(central+"/input", j.source+"/input"), os.Symlink(j.destination+"/mesh", j.source+"/mesh"),
		os.WriteFile(j.source+"/.dacpart-x", nil, 0o644), os.Mkdir(j.source+"/empty", 0o755), syscall.Mkfifo(j.source+"/pipe", 0o644))
	j.must(j.follower.Pass(t.Context()))
	j.end()
	j.must(os.RemoveAll(buffer))
	for name, want := range map[string]string{"hard": "log", "latest": "log", "ranks/0": "rank", "input": "input", "mesh": "mesh"} {
		if got := j.read(j.destination + "/" + name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if names, _ := fs.Glob(os.DirFS(j.destination), "*"); strings.Join(names, " ") != "empty hard input latest log mesh ranks" {
		t.Errorf("the destination has %q", names)
	}
}

func TestCopiesAreAsPrivateAsTheirSources(t *testing.T) {
	j := newJob(t)
	j.must(os.Mkdir(j.source+"/secret", 0o700), os.Mkdir(j.source+"/later", 0o755),
		os.Mkdir(j.source+"/old", 0o755), os.Mkdir(j.destination+"/old", 0o700),
		os.WriteFile(j.destination+"/key", nil, 0o644), os.WriteFile(j.source+"/key", []byte("key"), 0o600))
	for _, dir := range []string{"secret", "later", "old"} {
		j.must(os.WriteFile(j.source+"/"+dir+"/log", []byte("x"), 0o644))
	}
	j.add("public")
	j.must(j.follower.Pass(t.Context()), os.Chmod(j.source+"/log", 0o600), os.Chmod(j.source+"/later", 0o700))
	j.add(" and private")
	j.end()
	for name, want := range map[string]fs.FileMode{"secret": 0o700, "later": 0o700, "old": 0o700, "key": 0o600, "log": 0o600} {
		if info, err := os.Stat(j.destination + "/" + name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v, want %v (%v)", name, info.Mode(), want, err)
		}
	}
}

func TestAFileThatKeepsBeingRewrittenLeavesFewCopies(t *testing.T) {
	for _, every := range []int{1, 3} { // passes
		j := newJob(t)
		j.add("00 records: " + strings.Repeat("x", 100))
		for step := range 64 {
			if step%every == 0 {
				f, err := os.OpenFile(j.source+"/log", os.O_WRONLY, 0)
				j.must(err)
				_, err = fmt.Fprintf(f, "%02d", step)
				j.must(err, f.Close())
			}
			j.add("x")
			j.must(j.follower.Pass(t.Context()))
		}
		if every == 1 {
			j.must(os.Rename(j.source+"/log", j.source+".away"))
		} else {
			j.must(os.Link(j.source+"/log", j.source+".away"))
		}
		j.end()
		if n := strings.Count(j.copies(), "="); n > 10 || j.read(j.destination+"/log") != j.read(j.source+".away") {
			t.Errorf("%d copies: %s", n, j.copies())
		}
	}
}

func TestEachRotationByTruncationIsKept(t *testing.T) {
	j := newJob(t)
	for generation := range 8 {
		j.must(os.WriteFile(j.source+"/log", fmt.Append(nil, generation), 0o644), j.follower.Pass(t.Context()))
		j.add("!")
		j.must(j.follower.Pass(t.Context()))
	}
	j.want("log=7! log.~1~=0! log.~2~=1! log.~3~=2! log.~4~=3! log.~5~=4! log.~6~=5! log.~7~=6!")
}

func TestACopyThatWasCutShortIsNoConflict(t *testing.T) {
	j := newJob(t)
	j.add(strings.Repeat("x", 3<<20))
	j.must(j.follower.Pass(t.Context()))
	j.add(strings.Repeat("x", 2<<20))
	j.overwrite(j.source+"/log", "changed", 2<<20)
	tick()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	j.follower.Moved = func(bytes int64) {
		if bytes > 0 {
			stop()
		}
	}
	if j.follower.Pass(ctx) == nil {
		t.Fatal("the pass was not cut short")
	}
	j.end()
	if j.read(j.destination+"/log") != j.read(j.source+"/log") {
		t.Error("the true copy lacks the name")
	}
}
