package attach

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
)

// AwaitExit returns nil once none of a job's processes is left on this host.
// Slurm starts stage-out while a cancelled job is still writing.
func AwaitExit(ctx context.Context, token string, uid uint32) error {
	done := make(chan error, 1)
	// Reading about a process blocks for as long as a dead file system holds it.
	go func() { done <- awaitExit(ctx, token, uid) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func awaitExit(ctx context.Context, token string, uid uint32) error {
	// A process that forks and exits during one search can hide its child from it.
	for emptySearches := 0; emptySearches < 2; {
		processes, err := procfs.AllProcs()
		if err != nil {
			return fmt.Errorf("look for the job's processes: %w", err)
		}
		i := slices.IndexFunc(processes, func(p procfs.Proc) bool { return belongs(p, token, uid) })
		if i < 0 {
			emptySearches++
			continue
		}
		emptySearches = 0
		if err := awaitProcess(ctx, processes[i].PID); err != nil {
			return err
		}
	}
	return nil
}

// belongs knows a job's processes by their environment, and those that have
// cleared it by the slurmstepd that outlives them.
func belongs(p procfs.Proc, token string, uid uint32) bool {
	var stat unix.Stat_t
	if unix.Stat(fmt.Sprintf("/proc/%d", p.PID), &stat) != nil {
		return false
	}
	if stat.Uid == uid && p.PID != os.Getpid() {
		environment, _ := p.Environ() // a process that has gone has none
		if slices.Contains(environment, "SLURM_JOB_ID="+token) || slices.Contains(environment, buffer.JobVariable+"="+token) {
			return true
		}
	}
	if stat.Uid != 0 {
		return false
	}
	words, _ := p.CmdLine()
	step, found := strings.CutPrefix(strings.Join(words, " "), "slurmstepd: ["+token+".")
	return found && !strings.HasPrefix(step, "extern")
}

// awaitProcess returns when the process exits, or after a while in any case.
func awaitProcess(ctx context.Context, pid int) error {
	const limit = 200 * time.Millisecond
	fd, err := unix.PidfdOpen(pid, 0)
	switch {
	case err == nil:
		defer unix.Close(fd)
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
	case !errors.Is(err, syscall.ESRCH): // kernels before 5.3
		time.Sleep(limit)
	}
	return ctx.Err()
}
