package supervise

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"

	"golang.org/x/sys/unix"
)

const earlierDaemon = "DAC_TEST_KEEP_IN"

// TestMain can act as a daemon that starts a sleeper and exits.
func TestMain(m *testing.M) {
	dir := os.Getenv(earlierDaemon)
	if dir == "" {
		os.Exit(m.Run())
	}
	if err := Keep(context.Background(), sleeper(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func shell(dir, script string) Program {
	return Program{Dir: dir, Path: "sh", Args: []string{"-c", "echo $$ >>starts; " + script}}
}

func sleeper(dir string) Program { return shell(dir, "exec sleep 600") }

func newDir(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "program")
	t.Cleanup(func() { must(t, Stop(context.Background(), dir)) })
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for " + what)
		}
	}
}

// starts waits for at least n starts, and returns the pids of all.
func starts(t *testing.T, dir string, n int) (pids []int) {
	t.Helper()
	eventually(t, fmt.Sprint("start ", n), func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "starts"))
		pids = nil
		for _, field := range strings.Fields(string(text)) {
			pid, err := strconv.Atoi(field)
			must(t, err)
			pids = append(pids, pid)
		}
		return len(pids) >= n
	})
	return pids
}

func alive(t *testing.T, pid int) bool {
	t.Helper()
	p, err := identify(pid)
	must(t, err)
	return p.PID == pid
}

func runEarlierDaemon(t *testing.T, dir string) (pid int) {
	t.Helper()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), earlierDaemon+"="+dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return starts(t, dir, 1)[0]
}

func TestOneDetachedCopyRuns(t *testing.T) {
	t.Setenv("DAC_TEST_PRIVATE", "leaked")
	dir := newDir(t)
	p := shell(dir, `echo "[$DAC_TEST_PRIVATE] $1"; exec sleep 600`)
	p.Args = append(p.Args, "sh", "two $words")
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if err := Keep(ctx, p); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	cancel()
	eventually(t, "its output", func() bool { return LogTail(dir) != "" })
	if got := LogTail(dir); got != "[] two $words" {
		t.Errorf("it wrote %q", got)
	}
	pids := starts(t, dir, 1)
	if session, err := unix.Getsid(pids[0]); len(pids) != 1 || session != pids[0] {
		t.Errorf("started %v, in session %d (%v)", pids, session, err)
	}
}

func TestAdoptsRestartsAndStops(t *testing.T) {
	need.Patience(t)
	dir := newDir(t)
	first := runEarlierDaemon(t, dir)
	must(t, Keep(t.Context(), sleeper(dir)))
	if p, err := readRecord(dir); p.PID != first || !alive(t, first) {
		t.Fatalf("%d was not adopted: %+v, %v", first, p, err)
	}
	for n := 1; n <= 2; n++ { // the adopted one, then a child
		must(t, syscall.Kill(starts(t, dir, n)[n-1], syscall.SIGKILL))
	}
	third := starts(t, dir, 3)[2]
	must(t, Stop(t.Context(), dir))
	time.Sleep(8 * firstPause)
	if pids := starts(t, dir, 3); alive(t, third) || len(pids) != 3 {
		t.Errorf("it runs on after Stop: %v", pids)
	}
	must(t, Keep(t.Context(), sleeper(dir)))
	starts(t, dir, 4)
}

func TestStopsWhatItNeverKept(t *testing.T) {
	dir := newDir(t)
	must(t, Stop(t.Context(), dir))
	pid := runEarlierDaemon(t, dir)
	must(t, Stop(t.Context(), dir))
	if alive(t, pid) {
		t.Error("it runs on")
	}
}

func TestAnotherProcessWithThePIDIsLeftAlone(t *testing.T) {
	bystander := runEarlierDaemon(t, newDir(t))
	for name, change := range map[string]func(*process){
		"boot":      func(p *process) { p.Boot = "earlier" },
		"namespace": func(p *process) { p.Namespace = "pid:[1]" },
		"start":     func(p *process) { p.Started-- },
	} {
		t.Run(name, func(t *testing.T) {
			p, err := identify(bystander)
			must(t, err)
			change(&p)
			text, err := json.Marshal(p)
			must(t, err)
			dir := newDir(t)
			must(t, os.Mkdir(dir, 0o700))
			must(t, os.WriteFile(filepath.Join(dir, recordName), text, 0o600))
			must(t, Stop(t.Context(), dir))
			must(t, os.WriteFile(filepath.Join(dir, recordName), text, 0o600))
			must(t, Keep(t.Context(), sleeper(dir)))
			starts(t, dir, 1)
			if !alive(t, bystander) {
				t.Error("the bystander was killed")
			}
		})
	}
}

func TestNothingRunsUnrecorded(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, recordName), 0o700)) // so that recording fails
	if _, _, err := start(shell(dir, "")); err == nil {
		t.Fatal("it started")
	}
	time.Sleep(200 * time.Millisecond)
	if _, err := os.Stat(filepath.Join(dir, "starts")); err == nil {
		t.Error("it ran")
	}
}

func TestPausesGrow(t *testing.T) {
	dir, began := newDir(t), time.Now()
	must(t, Keep(t.Context(), shell(dir, "exit 1")))
	starts(t, dir, 4)
	if took := time.Since(began); took < (1+2+4)*firstPause {
		t.Errorf("three restarts took only %s", took)
	}
}

func TestLogIsBounded(t *testing.T) {
	dir := newDir(t)
	must(t, Keep(t.Context(), shell(dir, "seq 400000; exec sleep 600")))
	eventually(t, "the log to be shortened", func() bool {
		now, err := os.Stat(filepath.Join(dir, logName))
		old, oldErr := os.Stat(filepath.Join(dir, oldLogName))
		return err == nil && oldErr == nil && now.Size() <= logLimit && old.Size() == logLimit
	})
}

func TestLogTailSpansARotation(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, oldLogName), []byte(strings.Repeat("old\n", 1000)), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, logName), []byte("last\x1b[0m\n"), 0o600))
	if got, want := LogTail(dir), strings.Repeat("old\n", tailLines-1)+"last [0m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	if err := Keep(t.Context(), Program{Dir: dir, Path: "no-such-program"}); err == nil || !strings.Contains(err.Error(), "not found") {
		t.Errorf("a missing program: %v", err)
	}
	const newer = `{"version":2}`
	must(t, os.WriteFile(filepath.Join(dir, recordName), []byte(newer), 0o600))
	for _, err := range []error{Keep(t.Context(), sleeper(dir)), Stop(t.Context(), dir)} {
		if err == nil || !strings.Contains(err.Error(), "upgrade dacd") {
			t.Errorf("a newer record: %v", err)
		}
	}
	if text, _ := os.ReadFile(filepath.Join(dir, recordName)); string(text) != newer {
		t.Errorf("the record became %q", text)
	}
}

func TestRestartLetsAProgramSaveFirst(t *testing.T) {
	dir := newDir(t)
	if err := Restart(t.Context(), dir); err == nil {
		t.Error("nothing was kept, and yet it restarted")
	}
	must(t, Keep(t.Context(), shell(dir, "trap 'sleep 0.1; echo saved >>log; exit' TERM; echo up >>log; while true; do sleep 0.05; done")))
	says := func(want string) func() bool {
		return func() bool { log, _ := os.ReadFile(filepath.Join(dir, "log")); return string(log) == want }
	}
	eventually(t, "the first start", says("up\n"))
	must(t, Restart(t.Context(), dir))
	eventually(t, "the second start", says("up\nsaved\nup\n"))
}
