package standalone_test

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

const jobdw = "#DW jobdw capacity=10MiB access_mode=striped type=scratch"

func TestRunGivesTheScriptItsArgumentsAndReturnsItsStatus(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; printf input >in/a")
	cmd := s.daemon.Dacctl(s.user, "run", s.script("job.sh", jobdw, stageIn, stageOut,
		`printf '%s|' "$@"; cat >$B/data/b; exit 7`), "--json", "two words")
	cmd.Stdin = strings.NewReader("piped")
	result := rig.Start(t, cmd).Expect(7, "stage-in: 1 file", "stage-out: 2 files")
	if result.Stdout != "--json|two words|" {
		t.Errorf("stdout is %q, and should be the script's alone", result.Stdout)
	}
	s.wantFiles("out", files{"a": "input", "b": "piped"})
	s.wantNothingLeft()
}

func TestRunReadsScriptsAsPeopleSaveThem(t *testing.T) {
	s := newSite(t)
	for name, text := range map[string]string{
		"dos":         "\ufeff#!/bin/sh\r\n" + jobdw + "\r\nif test -d $B; then\r\necho fine\r\nfi\r\n",
		"no-shebang":  jobdw + "\ntest -d $B && echo fine",
		"env":         "#! /usr/bin/env sh\n" + jobdw + "\ntest -d $B && echo fine\n",
		"interpreter": "#!/bin/sed 3!d\n" + jobdw + "\nfine\n",
		"private":     "#!/bin/sh\n" + "#DW jobdw capacity=1MiB access_mode=private\ntouch $DW_JOB_PRIVATE/a && echo fine\n",
		"no-buffer":   "#!/bin/sh\necho fine\n",
	} {
		if got := s.dacctl("run", s.write(name, text)).Expect(0).Stdout; got != "fine\n" {
			t.Errorf("%s printed %q", name, got)
		}
	}
}

func TestRunRefusesBeforeItChangesAnything(t *testing.T) {
	s := newSite(t)
	const create = "#BB create_persistent name=genome capacity=1MiB"
	s.dacctl("run", s.script("big.sh", create, "#DW jobdw capacity=2GiB", "touch ran")).Expect(1, "line 3", "1GiB")
	s.dacctl("run", s.write("odd.sh", "#!/no/such/shell\n"+create+"\n")).Expect(1, "/no/such/shell")
	s.dacctl("run", "/bin/sh").Expect(1, "not a job script")
	if all := s.list("--all"); len(all) > 0 {
		t.Errorf("buffers were made: %+v", all)
	}
	s.dacctl("run", s.script("missing.sh", jobdw, stageIn, "touch ran")).Expect(1, "did not run", s.path("in"))
	s.sh("test ! -e ran")
	s.wantNothingLeft()
}

func TestRunSaysWhatToDoWithAHeldBuffer(t *testing.T) {
	s := newSite(t)
	run := s.dacctl("run", s.script("job.sh", jobdw, stageOut, "touch $B/result; exit 3"))
	result := run.Expect(1, "exit status 3", "held")
	if advice := "dacctl rescue " + s.list()[0].UniqueName; !strings.Contains(result.Stderr, advice) {
		t.Errorf("no %q in:\n%s", advice, result.Stderr)
	}
}

func TestFileNamesCannotControlTheTerminal(t *testing.T) {
	s := newSite(t)
	s.sh(`mkdir in; touch "in/$(printf 'a\033[2J\302\233\nb')"; chmod 000 in/*`)
	output := s.dacctl("run", s.script("job.sh", jobdw, stageIn)).Expect(1, "[2J").Stderr
	name := s.list("--all")[0].Name
	for _, args := range [][]string{{"show", name}, {"show", "--json", name}, {"ls", "--all"}, {"ls", "--all", "--json"}} {
		output += s.dacctl(args...).Expect(0).Stdout
	}
	if strings.ContainsAny(output, "\x1b\u009b") || strings.Contains(output, "\nb") {
		t.Errorf("control characters got through: %q", output)
	}
}

func TestRunSaysWhatItWaitsFor(t *testing.T) {
	s := newSite(t)
	first := s.job(1, model.GiB)
	first.do("setup")
	run := s.dacctl("run", s.script("job.sh", jobdw, "echo ran"))
	run.AwaitOutput("queued: ")
	first.do("teardown")
	run.Expect(0, "ran")
}

// checkpointing writes its result only when it is told to stop.
const checkpointing = "mkdir $B/data; trap 'sleep 0.3; printf last >$B/data/checkpoint; exit 5' TERM; echo started; while :; do sleep 0.1; done"

func TestInterruptStopsTheScriptAndSavesItsOutput(t *testing.T) {
	s := newSite(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s.sh("rm -rf out")
		cmd := s.daemon.Dacctl(s.user, "run", s.script("job.sh", jobdw, stageOut, checkpointing))
		cmd.SysProcAttr.Setpgid = true
		run := rig.Start(t, cmd)
		run.AwaitOutput("started")
		must(t, syscall.Kill(-run.PID(), signal)) // a terminal signals the whole group
		run.Expect(5)
		s.wantFiles("out", files{"checkpoint": "last"})
		s.wantNothingLeft()
	}
}

func TestScriptThatIgnoresSIGTERMIsKilled(t *testing.T) {
	s := newSite(t)
	run := s.dacctl("run", "--kill-wait", "200ms",
		s.script("job.sh", jobdw, stageOut, "trap '' TERM; mkdir $B/data; printf one >$B/data/a; echo started; sleep 600"))
	run.AwaitOutput("started")
	run.Signal(syscall.SIGINT)
	run.Expect(128 + int(syscall.SIGKILL))
	s.wantFiles("out", files{"a": "one"})
}

func TestInterruptDuringStageInReleasesTheBuffer(t *testing.T) {
	s := newSite(t)
	s.stall(inEntry)
	run := s.dacctl("run", s.script("job.sh", jobdw, listIn, "touch ran"))
	s.awaitMover()
	run.Signal(syscall.SIGINT)
	run.Expect(1, "interrupted")
	s.sh("test ! -e ran")
	s.wantNothingLeft()
}

func TestInterruptDuringStageOutLeavesTheDaemonSaving(t *testing.T) {
	s := newSite(t, "--abandon-limit", "6s")
	resume := s.stall(outEntry)
	run := s.dacctl("run", s.script("job.sh", jobdw, listOut, "printf result >$B/a"))
	run.AwaitOutput("job run-")
	name := s.list()[0].Name
	s.awaitPhase(name, model.StagingOut)
	run.Signal(syscall.SIGINT)
	run.Expect(1, "carries on", "dacctl show "+name)

	resume()
	s.awaitPhase(name, model.Released)
	s.wantFiles("out", files{"a": "result"})
}

func TestRunEndsWhatTheScriptLeftRunning(t *testing.T) {
	s := newSite(t)
	result := s.dacctl("run", s.script("job.sh", jobdw, "(env -i setsid sleep 600 & echo $!)")).Expect(0, "left running")
	pid, err := strconv.Atoi(strings.TrimSpace(result.Stdout))
	must(t, err)
	if alive(pid) {
		t.Errorf("process %d survived; ending it: %v", pid, syscall.Kill(pid, syscall.SIGKILL))
	}
}

func TestDaemonFinishesAKilledRun(t *testing.T) {
	s := newSite(t, "--abandon-limit", "6s")
	run := s.dacctl("run", s.script("job.sh", jobdw, stageOut, checkpointing))
	run.AwaitOutput("started")
	name := s.list()[0].Name
	run.Signal(syscall.SIGKILL)
	s.awaitPhase(name, model.Released)
	s.wantFiles("out", files{"checkpoint": "last"})
	s.wantNothingLeft()
}

func TestRunOutlastsTheAbandonLimitAndARestart(t *testing.T) {
	s := newSite(t, "--abandon-limit", "6s")
	run := s.dacctl("run", s.script("job.sh", jobdw, stageOut, lastWords))
	run.AwaitOutput("started")
	s.daemon.Kill()
	s.daemon.Start()
	time.Sleep(8 * time.Second) // past the limit
	s.wantPhase(s.list()[0].Name, model.Running)
	must(t, os.WriteFile(s.path("go"), nil, 0o644))
	run.Expect(0)
	s.wantFiles("out", files{"checkpoint": "last"})
}
