package standalone_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

const small = 10 * model.MiB

func TestEveryFunctionCanBeRepeated(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; printf input >in/a")
	j := s.job(1, small, stageIn, stageOut)
	j.do("job_process", "job_process", "setup", "setup", "data_in", "data_in", "real_size", "real_size", "paths", "paths", "pre_run", "pre_run")
	s.wantUsed(small)
	j.work("printf output >$B/data/b")
	j.do("post_run", "post_run", "data_out", "data_out", "teardown", "teardown")
	s.job(999, small).do("teardown")

	s.wantFiles("out", files{"a": "input", "b": "output"})
	if all := s.list("--all"); len(all) != 1 {
		t.Errorf("want one allocation, got %+v", all)
	}
	s.wantNothingLeft()
}

func TestRequeueGetsFreshInput(t *testing.T) {
	s := newSite(t)
	j := s.job(1, small, stageIn, stageOut)
	s.sh("mkdir in; printf first >in/a")
	j.begin()
	j.work("cp $B/data/a $B/data/run1; touch $B/scratch")
	j.do("teardown") // without data_out, so teardown must save

	s.sh("printf again >in/a")
	j.begin()
	j.work("test ! -e $B/scratch; test ! -e $B/data/run1; cp $B/data/a $B/data/run2")
	j.end()
	s.wantFiles("out", files{"a": "again", "run1": "first", "run2": "again"})
	s.wantNothingLeft()
}

func TestScriptWithOnlyBBLines(t *testing.T) {
	s := newSite(t)
	j := s.job(1, 0, "#BB create_persistent name=genome capacity=10MiB access=striped type=scratch")
	j.do("job_process")
	s.createPersistent("genome", s.user).Expect(0, "created")
	j.do("setup", "data_in", "real_size", "paths", "pre_run", "post_run", "data_out", "teardown")
	s.wantUsed(small)
}

func TestCancelBeforeTheJobRunsLeavesCentralFilesAlone(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in")
	for id, flags := range [][]string{nil, {"--hurry"}} {
		s.sh("printf old >in/a")
		j := s.job(id+1, small, stageIn, "#DW stage_out type=directory source=$B/data destination=$C/in")
		j.do("setup", "data_in")
		s.sh("printf edited >in/a")
		j.call("teardown", flags...).Expect(0)
		s.wantFiles("in", files{"a": "edited"})
	}
	s.wantNothingLeft()
}

// lastWords writes a file only when $C/go appears, as a job does that is slow to obey SIGTERM.
const lastWords = "mkdir $B/data; echo started; until test -e go; do sleep 0.1; done; printf last >$B/data/checkpoint"

func TestStageOutWaitsForTheLastCheckpoint(t *testing.T) {
	s := newSite(t)
	j := s.job(1, small, stageOut)
	j.begin()
	j.spawn(lastWords).AwaitOutput("started")
	calls := []*rig.Process{j.call("post_run"), j.call("data_out")}
	s.awaitPhase("1", model.Detaching)
	time.Sleep(2 * time.Second) // time for a daemon that does not wait to go wrong
	s.sh("touch go")
	for _, call := range calls {
		call.Expect(0)
	}
	j.do("teardown")
	s.wantFiles("out", files{"checkpoint": "last"})
	s.wantNothingLeft()
}

func TestProcessesPastTheLingerLimitHoldTheBuffer(t *testing.T) {
	s := newSite(t, "--linger-limit", "1s")
	j := s.job(1, small, stageOut)
	j.begin()
	j.work("mkdir $B/data; printf early >$B/data/a")
	j.spawn("echo started; exec sleep 600").AwaitOutput("started")
	j.do("post_run")
	j.call("data_out").Wait()
	j.do("teardown")
	s.wantFiles("out", files{"a": "early"})
	s.wantPhase("1", model.Held)
}

func TestHurryStopsAStalledCopy(t *testing.T) {
	s := newSite(t)
	s.stall(outEntry)
	j := s.job(1, small, listOut)
	j.begin()
	j.work("printf result >$B/a")
	j.do("post_run")
	out := j.call("data_out")
	must(t, syscall.Kill(s.awaitMover(), syscall.SIGSTOP))

	j.call("teardown", "--hurry").Expect(0)
	out.Expect(0) // a failure would only keep the cancelled job in Slurm's queue
	if dropped := strings.Join(s.awaitPhase("1", model.Released).Dropped, "\n"); !strings.Contains(dropped, s.path("hung/list")) {
		t.Errorf("the record does not say what was dropped: %q", dropped)
	}
	s.dacctl("show", "1").Expect(0, "Dropped:")
	s.wantNothingLeft()
}

func TestCancellingManyStageInsLeavesNoMover(t *testing.T) {
	const jobs, together = 200, 20
	s := newSite(t)
	s.stall(inEntry)
	for first := 1; first <= jobs; first += together {
		var batch []*job
		for id := range together {
			batch = append(batch, s.job(first+id, model.MiB, listIn))
		}
		expectAll(callAll(batch, "setup"), 0)
		waiting := callAll(batch, "data_in")
		s.awaitMover()
		rig.Eventually(t, "every stage-in has begun", func() bool {
			return !slices.ContainsFunc(s.list(), func(b api.Status) bool { return b.Phase == model.Ready })
		})
		expectAll(callAll(batch, "teardown", "--hurry"), 0)
		expectAll(waiting, 1)
	}
	s.wantNothingLeft()

	s.sh("mkdir in; printf input >in/a")
	next := s.job(jobs+1, model.GiB, stageIn)
	next.begin()
	next.work("test -s $B/data/a")
}

func callAll(jobs []*job, function string, flags ...string) (calls []*rig.Process) {
	for _, j := range jobs {
		calls = append(calls, j.call(function, flags...))
	}
	return calls
}

func expectAll(calls []*rig.Process, status int) {
	for _, call := range calls {
		call.Expect(status)
	}
}

func TestPoolAddsUpDuringSetups(t *testing.T) {
	const each = 100 * model.MiB
	s := newSite(t)
	var jobs []*job
	for id := range 10 {
		jobs = append(jobs, s.job(id+1, each))
	}
	setups := callAll(jobs, "setup")
	for last := model.Size(0); slices.ContainsFunc(setups, (*rig.Process).Running); {
		used := s.used()
		if used%each != 0 || used < last {
			t.Fatalf("the space used went from %s to %s in steps of %s", last, used, each)
		}
		last = used
	}
	expectAll(setups, 0)
	s.wantUsed(10 * each)
	expectAll(callAll(jobs, "teardown"), 0)
	s.wantNothingLeft()
}

func TestTwentyJobsLeaveNothing(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; printf input >in/a")
	descriptors := func() int {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.daemon.PID()))
		must(t, err)
		return len(open)
	}
	var afterFirst int
	want := files{"a": "input"}
	for id := 1; id <= 20; id++ {
		j := s.job(id, small, stageIn, stageOut)
		j.begin()
		j.work("printf done >$B/data/" + j.token)
		j.end()
		want[j.token] = "done"
		if id == 1 {
			afterFirst = descriptors()
		}
	}
	s.wantFiles("out", want)
	s.wantNothingLeft()
	// The slack is for descriptors that are opened once, on first need.
	rig.Eventually(t, "dacd has closed the jobs' files", func() bool { return descriptors() <= afterFirst+4 })
	if mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(s.daemon.Dir)); err != nil || len(mounts) > 0 {
		t.Errorf("mounts left: %v, %v", mounts, err)
	}
}

func TestPathAndProxiesMakeNoDifference(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; printf input >in/a")
	j := s.job(1, small, stageIn, stageOut)
	for _, function := range []string{"job_process", "setup", "data_in", "paths", "pre_run", "post_run", "data_out", "teardown"} {
		cmd := s.daemon.Dacctl(rig.Self(), append([]string{"--function", function}, j.arguments(function)...)...)
		cmd.Env = append(cmd.Env, "PATH=")
		for _, name := range []string{"http_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
			cmd.Env = append(cmd.Env, name+"="+refusingProxy(t))
		}
		if result := rig.Start(t, cmd).Expect(0); result.Stdout+result.Stderr != "" {
			t.Errorf("%s printed %+v", function, result)
		}
	}
	s.wantFiles("out", files{"a": "input"})
}

// refusingProxy returns the address of a proxy that fails the test if it is used.
func refusingProxy(t *testing.T) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s went through the proxy", r.URL)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestSavedCopyAnswersWhileTheDaemonIsDown(t *testing.T) {
	s := newSite(t)
	j := s.job(7, small)
	j.do("setup", "data_in", "paths")
	answers := func() (all []string) {
		for _, function := range []string{"pools", "show_sessions", "show_instances", "show_configurations"} {
			result := s.function(function).Expect(0)
			all = append(all, result.Stdout+result.Stderr)
		}
		j.do("job_process", "paths")
		return append(all, j.variables...)
	}
	live := answers()
	s.daemon.Kill()
	must(t, os.Remove(j.file("path")))
	if saved := answers(); !slices.Equal(saved, live) || !strings.Contains(saved[1], `"7"`) {
		t.Errorf("the daemon said\n%q\nand the saved copy says\n%q", live, saved)
	}
	s.job(8, 2*model.GiB).call("job_process").Expect(1, "1GiB")
	s.dacctl("check", "--json", s.script("big.sh", "#DW jobdw capacity=2GiB")).Expect(1, `"saved-copy"`, "1GiB")
	s.dacctl("ls").Expect(1, "does not answer", filepath.Base(s.daemon.Socket))
}
