package dacctl

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// signalledStatus plus a signal's number is the shell's status for death by that signal.
const signalledStatus = 128

// A processTree is a script and everything that it starts. This process adopts
// the tree's orphans, so a daemon that the script left cannot slip away.
type processTree struct {
	// status receives the script's exit status.
	status chan int
	// outsider returns the one child that is not part of the job, or 0.
	outsider func() int
}

// startProcessTree gives the script a session of its own, so that on Ctrl-C it
// gets what Slurm would send, SIGTERM, and not the terminal's SIGINT as well.
func startProcessTree(argv, env []string, outsider func() int) (*processTree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt the script's processes: %w", err)
	}
	tree := &processTree{status: make(chan int, 1), outsider: outsider}
	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the parent's thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{
			Env:   env,
			Files: []uintptr{os.Stdin.Fd(), os.Stdout.Fd(), os.Stderr.Fd()},
			Sys:   &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM},
		})
		started <- err
		if err == nil {
			tree.reap(pid)
		}
	}()
	return tree, <-started
}

// reap collects the script and the orphans, until no child is left.
func (t *processTree) reap(script int) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case pid == script && status.Signaled():
			t.status <- signalledStatus + int(status.Signal())
			script = 0
		case pid == script:
			t.status <- status.ExitStatus()
			script = 0
		}
	}
}

// members lists the tree's living processes, parents first.
func (t *processTree) members() ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("find the script's processes: %w", err)
	}
	children := map[int][]int{}
	for _, p := range all {
		stat, err := p.Stat()
		// A process whose first thread has ended shows as a zombie while the others run.
		if err == nil && p.PID != t.outsider() && (stat.State != "Z" || stat.NumThreads > 1) {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	members := []int{os.Getpid()}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i]]...)
		delete(children, members[i])
	}
	return members[1:], nil
}

func signalAll(pids []int, signals ...syscall.Signal) {
	for _, pid := range pids {
		for _, signal := range signals {
			_ = syscall.Kill(pid, signal) // it may have ended by itself
		}
	}
}
