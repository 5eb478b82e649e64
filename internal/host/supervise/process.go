package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/numa"

	"github.com/prometheus/procfs"
)

const (
	recordName    = "process.json"
	recordVersion = 1

	// gate becomes the program only after a line on descriptor 3, which is sent
	// once the process is on record. If the daemon dies before that, the pipe
	// closes and the gate exits, so no program ever runs unrecorded.
	gate = `read -r go <&3 && exec "$@" 3<&-`

	searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// A process is identified by more than its pid, so that no later one can be taken for it. The zero value is none.
type process struct {
	Version   int    `json:"version"`
	Boot      string `json:"boot_id"`
	Namespace string `json:"pid_namespace"`
	PID       int    `json:"pid"`
	Started   uint64 `json:"start_ticks"`
}

// identify returns the process that has a pid now, or none if it has ended.
func identify(pid int) (process, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return process{}, err
	}
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		return process{}, err
	}
	var stat procfs.ProcStat
	proc, err := procfs.NewProc(pid)
	if err == nil {
		stat, err = proc.Stat()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ESRCH):
		return process{}, nil
	case err != nil:
		return process{}, err
	case (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1:
		return process{}, nil // with more threads, it would still hold its files
	}
	return process{recordVersion, strings.TrimSpace(string(boot)), namespace, pid, stat.Starttime}, nil
}

func (p process) running() (bool, error) {
	if p.PID <= 1 {
		return false, nil
	}
	now, err := identify(p.PID)
	return now == p, err
}

func (p process) kill(ctx context.Context) error { return p.awaitEnd(ctx, syscall.SIGKILL) }

// awaitEnd keeps sending a signal to the process's group until the process has ended. Signal 0 only waits.
func (p process) awaitEnd(ctx context.Context, signal syscall.Signal) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if running, err := p.running(); !running {
			return err
		}
		// It leads a session, and so cannot leave its group.
		if err := syscall.Kill(-p.PID, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("process %d was told to end but has not, and may be waiting for a drive: %w", p.PID, ctx.Err())
		case <-time.After(pause):
		}
	}
}

func readRecord(dir string) (p process, err error) {
	path := filepath.Join(dir, recordName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return process{}, nil
	} else if err != nil {
		return process{}, err
	}
	if err := json.Unmarshal(text, &p); err != nil {
		return process{}, fmt.Errorf("%s is damaged; end its program if that still runs, then delete the file: %w", path, err)
	}
	if p.Version > recordVersion {
		return process{}, fmt.Errorf("%s has version %d, and this dacd reads up to %d; upgrade dacd", path, p.Version, recordVersion)
	}
	return p, nil
}

func record(dir string, pid int) (process, error) {
	p, err := identify(pid)
	if err != nil {
		return process{}, err
	}
	text, err := json.Marshal(p)
	if err != nil {
		return process{}, err
	}
	return p, files.Replace(filepath.Join(dir, recordName), text, 0o600)
}

// start returns the new process, and a channel that is closed when it ends.
func start(program Program) (process, <-chan struct{}, error) {
	path, err := exec.LookPath(program.Path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		err = os.MkdirAll(program.Dir, 0o700)
	}
	if err != nil {
		return process{}, nil, err
	}
	log, err := os.OpenFile(filepath.Join(program.Dir, logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return process{}, nil, err
	}
	defer log.Close()
	wait, release, err := os.Pipe()
	if err != nil {
		return process{}, nil, err
	}
	defer wait.Close()
	defer release.Close()

	cmd := exec.Command("/bin/sh", append([]string{"-c", gate, "dacd", path}, program.Args...)...)
	cmd.Dir = program.Dir
	cmd.Env = append([]string{searchPath}, program.Env...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{wait, program.File}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	started := make(chan error)
	go func() {
		err := numa.Confine(program.NUMA)
		if err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	if err := <-started; err != nil {
		return process{}, nil, err
	}
	p, err := record(program.Dir, cmd.Process.Pid)
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // any end is a reason to restart
		close(exited)
	}()
	if err == nil {
		_, err = release.WriteString("\n")
	}
	if err != nil {
		return process{}, nil, err
	}
	return p, exited, nil
}
