package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/transfer/stage"
)

// A tripper takes jobs through a standalone daemon, and notes its movers' peak memory. After an error it does nothing.
type tripper struct {
	settings
	ctx    context.Context
	dir    string
	daemon int
	token  int
	peaks  []result
	err    error
}

// roundTripPeaks stages source in and back twice: untouched, and then with every file changed and a first attempt that fails.
func roundTripPeaks(ctx context.Context, s settings, source string) ([]result, error) {
	t := &tripper{settings: s, ctx: ctx, dir: filepath.Join(s.to, "round-trip")}
	daemon := exec.Command(filepath.Join(filepath.Dir(s.dacctl), "dacd"), "--standalone", t.dir, "--capacity", "4GiB")
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	defer func() {
		_ = daemon.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = daemon.Wait()                          // a failure has shown in the calls
	}()
	script := "#!/bin/sh\n#DW jobdw capacity=1GiB access_mode=striped type=scratch\n" +
		"#DW stage_in type=directory source=" + source + " destination=$DW_JOB_STRIPED\n" +
		"#DW stage_out type=directory source=$DW_JOB_STRIPED destination=" + source + "\n"
	t.daemon, t.err = daemon.Process.Pid, errors.Join(
		os.WriteFile(t.dir+".sh", []byte(script), 0o600), os.WriteFile(t.dir+".nodes", []byte("n1\n"), 0o600),
		wait.Retry(ctx, time.Minute, func() error { return t.dacctlRun("pools") }))

	t.begin()
	t.call("post_run")
	t.measure("stage-out, untouched", func() { t.call("data_out") })
	t.call("teardown")

	striped := t.begin()
	if t.err == nil {
		obstacle := filepath.Join(source, "obstacle")
		t.err = errors.Join(growEach(striped), os.WriteFile(filepath.Join(striped, "obstacle"), nil, 0o644), os.Mkdir(obstacle, 0o755))
		t.call("post_run")
		t.measure("stage-out, all changed", func() {
			t.call("data_out")
			if t.err != nil && strings.Contains(t.err.Error(), "is a directory") {
				t.err = os.Remove(obstacle)
			} else if t.err == nil {
				t.err = errors.New("the first attempt should fail on one file")
			}
		})
	}
	t.measure("stage-out, resumed", func() { t.call("data_out") })
	t.call("teardown")
	if t.err != nil {
		return nil, t.err
	}
	var most float64
	for _, r := range t.peaks {
		most = max(most, r.Samples[0])
	}
	results := summarise(t.peaks)
	results[0].atMost(200, most, "peak MiB of any of these")
	return results, nil
}

// growEach changes every file, without using any blocks.
func growEach(dir string) error {
	return filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		return os.Truncate(path, 1)
	})
}

func (t *tripper) dacctlRun(args ...string) error {
	return command(t.ctx, append([]string{"env", api.SocketVariable + "=" + filepath.Join(t.dir, api.SocketName), t.dacctl}, args...)...)
}

func (t *tripper) call(function string, args ...string) {
	if t.err == nil {
		t.err = t.dacctlRun(append([]string{"--function", function, "--token", fmt.Sprint(t.token), "--job", t.dir + ".sh"}, args...)...)
	}
}

// begin starts a job, and returns its $DW_JOB_STRIPED.
func (t *tripper) begin() (striped string) {
	t.token++
	t.call("setup", "--caller", "SLURM", "--user", fmt.Sprint(os.Geteuid()), "--groupid", fmt.Sprint(os.Getegid()), "--capacity", "default:1GiB")
	if t.token == 1 {
		t.measure("stage-in", func() { t.call("data_in") })
	} else {
		t.call("data_in")
	}
	t.call("paths", "--pathfile", t.dir+".paths")
	t.call("pre_run", "--nodehostnamefile", t.dir+".nodes")
	text, err := os.ReadFile(t.dir + ".paths")
	t.err = errors.Join(t.err, err)
	return strings.TrimPrefix(strings.TrimSpace(string(text)), "DW_JOB_STRIPED=")
}

// measure reads the kernel's high-water mark of the daemon's mover until do returns.
func (t *tripper) measure(name string, do func()) {
	done := make(chan struct{})
	began := time.Now()
	go func() {
		defer close(done)
		do()
	}()
	var mover *procfs.Proc
	var peak uint64
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-done:
			if peak == 0 && t.err == nil {
				t.err = fmt.Errorf("%s ended before its mover was seen; use more files", name)
			}
			progress("  %s took %.1f s", name, time.Since(began).Seconds())
			t.peaks = append(t.peaks, result{Workload: "round-trip", Tool: name, Unit: "MiB", Samples: []float64{float64(peak) / (1 << 20)}})
			return
		case <-tick:
		}
		if mover == nil {
			mover = t.findMover()
		} else if status, err := mover.NewStatus(); err == nil {
			peak = max(peak, status.VmHWM)
		}
	}
}

func (t *tripper) findMover() *procfs.Proc {
	all, _ := procfs.AllProcs() // without them, no mover is seen
	for _, p := range all {
		if s, err := p.Stat(); err == nil && s.PPID == t.daemon {
			if argv, _ := p.CmdLine(); slices.Contains(argv, stage.WorkerArgument) {
				return &p
			}
		}
	}
	return nil
}
