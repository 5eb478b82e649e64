package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"dataaccelerator/internal/service/checkpoint"
)

// edit changes a file's bytes, and keeps its size and time.
func (j *job) edit(path, text string) {
	j.t.Helper()
	time.Sleep(15 * time.Millisecond) // for the kernel's clock
	info, err := os.Stat(path)
	j.must(err)
	j.must(os.WriteFile(path, []byte(text), 0o644), os.Chtimes(path, time.Time{}, info.ModTime()))
}

// outdate makes an entry look written well after its mark.
func (j *job) outdate(path string) {
	j.must(os.Chtimes(filepath.Join(j.Source, path), time.Time{}, time.Now().Add(time.Minute)))
}

func (j *job) link(name, target string) {
	j.must(os.RemoveAll(filepath.Join(j.Source, name)), os.Symlink(target, filepath.Join(j.Source, name)))
}

func TestEachRunPrunesTheRunsThatItContinues(t *testing.T) {
	destination := t.TempDir()
	for run, want := range []string{"c0=0", "c0=0 c1=1", "c1=1 c2=2", "c2=2 c3=3"} {
		j := newJob(t, destination)
		if saved, err := j.Saved(); len(saved) > 0 || err != nil {
			t.Errorf("a run that has only started has saved one: %v", err)
		}
		j.write(fmt.Sprint("c", run, "/state"), fmt.Sprint(run))
		j.write(fmt.Sprint("c", run, "/COMPLETE"), "")
		j.finish(want)
		if saved, err := j.Saved(); len(saved) != 1 || err != nil || j.told != "" {
			t.Errorf("saved: %v, %v; told %q", saved, err, j.told)
		}
	}
	idle := newJob(t, destination)
	idle.Copy = func(context.Context, string, string) error { return errors.New("what it started with goes back") }
	idle.finish("c2=2 c3=3")
	if records, _ := filepath.Glob(destination + "/.dac*/*"); len(records) != 2 {
		t.Errorf("left %q", records)
	}
}

func TestAnEditThatKeepsSizeAndTimeIsNeitherPrunedNorReplaced(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.Keep = 1
	j.commit("a", "1")
	j.must(j.drain("a=1"))
	j.edit(j.Destination+"/a/state", "X")
	j.commit("b", "2")
	j.must(j.drain("a=X b=2"))
	j.edit(j.Destination+"/b/state", "Y")
	j.commit("b", "3")
	j.must(j.drain("a=X b=Y b.conflict-7=3"))
	j.edit(j.Source+"/b/state", "4")
	j.finish("a=X b=Y b.conflict-7=4")
}

func TestJobsWithOneDestinationKeepTheirOwn(t *testing.T) {
	destination := t.TempDir()
	a, b := newJob(t, destination), newJob(t, destination)
	a.Keep, b.Keep = 1, 1
	a.commit("c1", "a1")
	b.commit("c1", "b1")
	b.must(b.drain("c1=b1"), a.drain("c1=b1 c1.conflict-7=a1"))
	b.commit("c2", "b2")
	b.finish("c1.conflict-7=a1 c2=b2")

	// One that starts from a running job's checkpoint leaves what that job saves later.
	late := newJob(t, destination)
	late.Keep, b.Keep = 1, 5
	b.commit("c3", "b3")
	b.must(b.drain("c1.conflict-7=a1 c2=b2 c3=b3"))
	late.commit("c4", "late")
	late.finish("c1.conflict-7=a1 c3=b3 c4=late")
}

func TestArrayTasksResumeTheirOwn(t *testing.T) {
	destination := t.TempDir()
	seed := newJob(t, destination)
	seed.commit("seed", "0")
	seed.finish("seed=0")
	var running sync.WaitGroup
	for _, task := range []string{"1", "2", "3"} {
		running.Go(func() {
			j := newTask(t, destination, task)
			j.Job, j.Keep = task, 1
			j.wantStart("seed=0")
			for step := range 4 {
				j.commit(fmt.Sprint("c", step), task)
				_, _, err := j.Once(t.Context())
				j.must(err)
			}
			j.must(j.Finish(t.Context()))
		})
	}
	running.Wait()
	for _, task := range []string{"1", "2", "3"} {
		newTask(t, destination, task).wantStart("c3=" + task)
	}
	newTask(t, destination, "4").wantStart("seed=0")
	plain := newJob(t, destination)
	plain.wantStart("seed=0")
	plain.wantTold("several array tasks")
	if all, _ := filepath.Glob(destination + "/[a-z]*"); len(all) != 4 {
		t.Errorf("the destination has %q", all)
	}
	plain.commit("later", "plain")
	plain.must(plain.Finish(t.Context()))
	newTask(t, destination, "2").wantStart("c3=2")
	newTask(t, destination, "4").wantStart("later=plain")
}

func TestTheEndSavesAllThatIsToBeKept(t *testing.T) {
	j := newJob(t, t.TempDir())
	for _, name := range []string{"c1", "c2", "c3", "c4"} {
		j.commit(name, name[1:])
	}
	j.link("best", "c1")
	j.must(j.drain("c4=4"))
	j.finish("best=1 c1=1 c3=3 c4=4")
	j.Copy = func(context.Context, string, string) error { return errors.New("it is copied twice") }
	j.finish("best=1 c1=1 c3=3 c4=4")
}

func TestAClockThatWasAheadHidesNoCheckpoint(t *testing.T) {
	first := newJob(t, t.TempDir())
	first.write("c9/state", "old")
	first.write("c9/COMPLETE", "")
	first.outdate("c9/COMPLETE")
	first.finish("c9=old")
	j := newJob(t, first.Destination)
	j.Keep = 1
	j.commit("a", "new")
	j.must(j.drain("a=new"))
}

func TestWhatChangedAfterItsMarkReplacesNothing(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.write("c/other", "")
	j.commit("c", "whole")
	j.must(j.drain("c=whole"), os.Remove(j.Source+"/c/other"))
	j.must(j.drain("c=whole"))
	j.write("c/state", "half")
	j.outdate("c/state")
	j.finish("c=whole c.unfinished-7=half")
	j.wantTold("c.unfinished-7")
	newJob(t, j.Destination).wantStart("c=whole")

	alone := newJob(t, t.TempDir())
	alone.commit("c", "emptied")
	alone.outdate("c")
	if err := alone.Finish(t.Context()); err == nil || !strings.Contains(err.Error(), "no checkpoint is saved") {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatVanishesSpoilsTheCopy(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.write("c/other", "")
	j.commit("c", "1")
	j.Copy = func(ctx context.Context, from, to string) error {
		return errors.Join(os.Remove(from+"/other"), copyOne(ctx, from, to))
	}
	if j.drain("") == nil {
		t.Error("the drain claims success")
	}
}

func TestLatestFollowsAndComesBack(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.Keep = 1
	j.commit("c1", "1")
	j.link("latest", j.Source+"/c1")
	j.must(j.drain("c1=1 latest=1"), os.Symlink("c1", j.Destination+"/paper"))
	j.commit("c2", "2")
	j.must(j.drain("c1=1 c2=2 latest=1 paper=1"))
	j.link("latest", "c2")
	j.must(j.drain("c1=1 c2=2 latest=2 paper=1"))

	next := newJob(t, j.Destination)
	next.Keep = 1
	next.wantStart("c2=2 latest=2 paper=1")
	next.commit("c3", "3")
	next.link("latest", "c3")
	next.finish("c1=1 c3=3 latest=3 paper=1")
}

func TestACheckpointThatIsPrunedWhileItIsRestoredGivesWay(t *testing.T) {
	writer := newJob(t, t.TempDir())
	writer.Keep = 1
	writer.commit("c1", "1")
	writer.must(writer.drain("c1=1"))
	j := newJob(t, t.TempDir())
	j.Destination = writer.Destination
	overtake := sync.OnceFunc(func() {
		writer.commit("c2", "2")
		writer.must(writer.drain("c2=2"))
	})
	j.Copy = func(ctx context.Context, from, to string) error {
		defer overtake()
		return copyOne(ctx, from, to)
	}
	j.must(j.Restore(t.Context()))
	j.wantStart("c2=2")
}

func TestAPersistentBuffersHalfWrittenEntryIsNotResumed(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.Persistent = true
	j.commit("c", "whole")
	j.finish("c=whole")
	j.Run = "second"
	j.must(j.Restore(t.Context()))
	if j.told != "" {
		t.Errorf("an entry that is as it was saved gave %q", j.told)
	}
	j.write("c/state", "half")
	j.outdate("c/state")
	j.Run = "third"
	j.must(j.Restore(t.Context()))
	j.wantStart("c=whole")
	j.wantTold(".c.replaced-7")
}

// The destination is as the release before wrote it, with a draft that a crash has left.
func TestFormatOneIsRestoredAndPruned(t *testing.T) {
	first := newJob(t, t.TempDir())
	first.commit("c1", "1")
	first.must(first.drain("c1=1"))
	first.commit("c2", "2")
	first.finish("c1=1 c2=2")
	first.must(checkpoint.Downgrade(first.Destination, "c2"))
	j := newTask(t, first.Destination, "3")
	j.wantStart("c2=2")
	j.commit("c3", "3")
	j.finish("c2=2 c3=3")
}

func TestAJobThatTheFirstReleaseStartedGoesOnPruning(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.commit("c1", "1")
	j.must(j.drain("c1=1"))
	j.commit("c2", "2")
	j.must(j.drain("c1=1 c2=2"))
	abandoned := j.Destination + "/.dac-checkpoints/7.partial"
	j.must(checkpoint.Downgrade(j.Destination, ""), os.RemoveAll(j.Source+"/.dac-commits/.start"), os.Mkdir(abandoned, 0o700))
	j.must(os.Chtimes(abandoned, time.Time{}, time.Now().AddDate(-1, 0, 0)))
	j.commit("c3", "3")
	j.finish("c2=2 c3=3")
	if _, err := os.Stat(abandoned); err == nil {
		t.Error("what a crash had left is still there")
	}
}

// draftOf is where the only checkpoint of a destination lay just before it got its name.
func (j *job) draftOf() string {
	records, err := filepath.Glob(j.Destination + "/.dac-checkpoints/*.json")
	j.must(err)
	return records[0] + ".draft"
}

func TestADraftIsNotTakenForWhatHasItsName(t *testing.T) {
	j := newTask(t, t.TempDir(), "1")
	j.commit("c", "1")
	j.finish("c=1")
	saved, err := os.Stat(j.Destination + "/c/state")
	j.must(err, os.Rename(j.Destination+"/c", j.draftOf()), os.Mkdir(j.Destination+"/c", 0o755),
		os.WriteFile(j.Destination+"/c/state", []byte("2"), 0o644), os.Chtimes(j.Destination+"/c/state", time.Time{}, saved.ModTime()))
	newTask(t, j.Destination, "1").wantStart("")
	j.finish("c=2 c.conflict-7=1")
}

func TestAFileThatACrashLeftWithTwoNamesIsNoConflict(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.write("state", "1")
	j.must(checkpoint.Commit(j.Source+"/state"), j.Finish(t.Context()))
	j.must(os.Link(j.Destination+"/state", j.draftOf()), j.Finish(t.Context()))
	if names, _ := filepath.Glob(j.Destination + "/[a-z]*"); len(names) != 1 || exists(j.draftOf()) || j.told != "" {
		t.Errorf("the destination has %q; told %q", names, j.told)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestWhatAStageOutPassesOverIsSavedOnce(t *testing.T) {
	j := newJob(t, t.TempDir())
	j.commit("a", "1")
	j.must(j.drain("a=1"))
	j.commit("b", "2")
	j.must(j.drain("a=1 b=2"), os.Remove(j.Source+"/.dac-commits/b"))
	j.write("b/state", "unmarked")
	j.write("other/state", "")
	j.commit("c", "3")
	if claims, err := j.Claims(); err != nil || strings.Join(claims, " ") != ".dac-checkpoints .dac-commits a b c" {
		t.Errorf("it claims %q (%v)", claims, err)
	}
	j.must(j.FinishClaims(t.Context()))
	j.want(j.Destination, "b=2 b.unfinished-7=unmarked c=3", nil)
}
