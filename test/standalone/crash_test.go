package standalone_test

import (
	"syscall"
	"testing"

	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestEachCallRidesThroughACrashBeforeIt(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; printf input >in/a")
	j := s.job(1, small, stageIn, stageOut)
	for _, function := range []string{"setup", "data_in", "pre_run", "post_run", "data_out", "teardown"} {
		s.daemon.Kill()
		call := j.call(function)
		s.daemon.Start()
		call.Expect(0)
		if function == "pre_run" {
			j.do("paths")
			j.work("printf output >$B/data/b")
		}
	}
	s.wantFiles("out", files{"a": "input", "b": "output"})
	s.wantNothingLeft()
}

func TestCrashWhileQueued(t *testing.T) {
	s := newSite(t)
	first, second := s.job(1, model.GiB), s.job(2, model.GiB)
	first.begin()
	second.do("setup")
	waiting := second.call("data_in")
	s.wantPhase("2", model.Queued)
	s.daemon.Kill()
	s.daemon.Start()

	s.wantPhase("2", model.Queued)
	first.work("touch $B/still-attached")
	first.end()
	waiting.Expect(0)
	s.wantUsed(model.GiB)
}

// crashInCopy kills the daemon under a stalled mover, and starts it again with storage that works.
func (s site) crashInCopy(resume func()) {
	s.t.Helper()
	mover := s.awaitMover()
	s.daemon.Kill()
	rig.Eventually(s.t, "the mover has died with its daemon", func() bool { return !alive(mover) })
	resume()
	s.daemon.Start()
}

func TestCrashDuringStageIn(t *testing.T) {
	s := newSite(t)
	s.sh("printf input >a")
	resume := s.stall(inEntry)
	j := s.job(1, small, listIn)
	j.do("setup")
	waiting := j.call("data_in")
	s.crashInCopy(resume)
	waiting.Expect(0)
	j.do("paths", "pre_run")
	j.work("cmp a $B/a")
}

func TestCrashWhileWaitingForTheJobsProcesses(t *testing.T) {
	s := newSite(t)
	j := s.job(1, small, stageOut)
	j.begin()
	j.spawn(lastWords).AwaitOutput("started")
	waiting := j.call("post_run")
	s.awaitPhase("1", model.Detaching)
	s.daemon.Kill()
	s.daemon.Start()
	s.sh("touch go")
	waiting.Expect(0)
	j.do("data_out", "teardown")
	s.wantFiles("out", files{"checkpoint": "last"})
	s.wantNothingLeft()
}

func TestCrashWhileSaving(t *testing.T) {
	t.Parallel()
	for _, function := range []string{"data_out", "teardown"} {
		t.Run(function, func(t *testing.T) {
			s := newSite(t)
			resume := s.stall(outEntry)
			j := s.job(1, small, listOut)
			j.begin()
			j.work("printf result >$B/a")
			j.do("post_run")
			waiting := j.call(function)
			s.crashInCopy(resume)
			waiting.Expect(0)
			j.do("teardown")
			s.wantFiles("out", files{"a": "result"})
			s.wantNothingLeft()
		})
	}
}

func TestCrashWhileErasing(t *testing.T) {
	s := newSite(t)
	j := s.job(1, small)
	j.begin()
	j.work("cd $B; seq 5000 | xargs mkdir")
	j.do("post_run", "data_out")
	waiting := j.call("teardown")
	// On a fast disk the erasure can finish first. The result must be the same.
	rig.Eventually(t, "teardown has begun", func() bool { return s.show("1").Steps[model.Erase] != nil })
	s.daemon.Kill()
	s.daemon.Start()
	waiting.Expect(0)
	s.wantNothingLeft()
}

func TestKilledMoverLosesNothing(t *testing.T) {
	s := newSite(t)
	resume := s.stall(outEntry)
	j := s.job(1, small, listOut)
	j.begin()
	j.work("printf result >$B/a")
	j.do("post_run")
	waiting := j.call("data_out")
	must(t, syscall.Kill(s.awaitMover(), syscall.SIGKILL))
	waiting.Expect(1, "killed")
	resume()
	j.do("teardown")
	s.wantFiles("out", files{"a": "result"})
	s.wantNothingLeft()
}
