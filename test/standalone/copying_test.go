package standalone_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestUnreadableInputIsExplainedAfterTeardown(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; touch in/secret; chmod 000 in/secret")
	j := s.job(1, small, stageIn)
	j.do("setup")
	j.call("data_in").Expect(1, s.path("in/secret"), "permission denied")
	j.call("teardown", "--hurry").Expect(0)
	s.awaitErases()
	s.dacctl("show", "1").Expect(0, "released", s.path("in/secret"), "permission denied")
	s.wantNothingLeft()
}

func TestNamesWithPunctuation(t *testing.T) {
	s := newSite(t)
	j := s.job(1, small, "#DW stage_out type=file source=$B/T=300K+v1.2 destination=$C/out/T=300K+v1.2")
	j.do("job_process")
	j.begin()
	j.work("printf result >$B/T=300K+v1.2")
	j.end()
	s.wantFiles("out", files{"T=300K+v1.2": "result"})
}

func TestLinksAndHolesSurviveAndFit(t *testing.T) {
	s := newSite(t)
	s.sh(`mkdir in; cd in
		head -c 10000000 /dev/urandom >big; for n in 1 2 3 4 5; do ln big link$n; done
		head -c 4096 /dev/urandom >sparse; truncate -s 10G sparse
		ln -s big relative; ln -s ../nowhere dangling`)
	j := s.job(1, 20*model.MiB, stageIn, stageOut)
	j.begin()
	j.work("test $(du -sk $B | cut -f1) -lt 20000")
	j.end()
	s.sh(`cd out
		cmp big ../in/big; test $(stat -c %h big) = 6
		test $(stat -c %s sparse) = 10737418240; cmp -n 1000000 sparse ../in/sparse; test $(du -k sparse | cut -f1) -lt 1000
		test $(readlink relative) = big; test $(readlink dangling) = ../nowhere`)
}

func TestFourWritersShareOneFile(t *testing.T) {
	s := newSite(t)
	s.sh("head -c 4194304 /dev/urandom >whole")
	j := s.job(1, small, "#DW stage_out type=file source=$B/shared destination=$C/saved")
	j.begin()
	var writers []*rig.Process
	for part := range 4 {
		writers = append(writers, j.spawn(fmt.Sprintf("dd if=whole of=$B/shared bs=1M count=1 skip=%d seek=%[1]d conv=notrunc", part)))
	}
	expectAll(writers, 0)
	j.end()
	s.sh("cmp whole saved")
}

func TestStalledCopyFailsAndSaysSo(t *testing.T) {
	s := newSite(t, "--stall-limit", "1s")
	s.stall(inEntry)
	j := s.job(1, small, listIn)
	j.do("setup")
	j.call("data_in").Expect(1, "progress")
	j.do("teardown")
	s.wantNothingLeft()
}

func TestSteadyCopyOutlastsTheStallLimit(t *testing.T) {
	const stallLimit = 5 * time.Second
	s := newSite(t, "--stall-limit", stallLimit.String())
	s.trickle(100, stallLimit/50)
	j := s.job(1, small, stageIn)
	j.do("setup")
	waiting := j.call("data_in")
	rig.Eventually(t, "show has the copy's progress", func() bool {
		step := s.show("1").Steps[model.StageIn]
		if step.Over() {
			t.Fatalf("no progress was visible before the end: %+v", step)
		}
		return step != nil && step.Transfer != nil && step.Transfer.Files > 0
	})
	waiting.Expect(0)
	if moved := s.show("1").Steps[model.StageIn].Transfer; moved.Files != 100 {
		t.Errorf("moved %+v", moved)
	}
}

func TestCrashHalfWayThroughACopy(t *testing.T) {
	s := newSite(t)
	want := s.trickle(60, 50*time.Millisecond)
	j := s.job(1, small, stageIn, stageOut)
	j.do("setup")
	waiting := j.call("data_in")
	rig.Eventually(t, "some files have arrived", func() bool {
		step := s.show("1").Steps[model.StageIn]
		return step != nil && step.Transfer != nil && step.Transfer.Files >= 20
	})
	s.daemon.Kill()
	s.daemon.Start()
	waiting.Expect(0)
	j.do("paths", "pre_run")
	j.end()
	s.wantFiles("out", want)
}

func TestFullCentralStorageKeepsOlderFiles(t *testing.T) {
	s := newSite(t)
	need.Root(t)
	must(t, os.Mkdir(s.path("out"), 0o755))
	must(t, syscall.Mount("central", s.path("out"), "tmpfs", 0, fmt.Sprintf("size=1m,uid=%d", s.user.UID)))
	t.Cleanup(func() { must(t, syscall.Unmount(s.path("out"), syscall.MNT_DETACH)) })
	s.sh("printf older >out/result")

	j := s.job(1, small, stageOut)
	j.begin()
	j.work("mkdir $B/data; head -c 4000000 /dev/urandom >$B/data/result")
	j.endHeld("no space left")
	s.wantFiles("out", files{"result": "older"})

	must(t, syscall.Mount("", s.path("out"), "", syscall.MS_REMOUNT, "size=16m"))
	s.dacctl("retry", "1").Expect(0)
	s.sh("test $(stat -c %s out/result) = 4000000")
	s.wantNothingLeft()
}

func TestSharedDestinationIsRefusedAtSubmission(t *testing.T) {
	s := newSite(t)
	s.job(1, small,
		"#DW stage_out type=file source=$B/a destination=$C/same",
		"#DW stage_out type=file source=$B/b destination=$C/same",
	).call("job_process").Expect(1, "line 4", "line 3")
}
