package attach

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler"
	"dataaccelerator/internal/scheduler/all"
)

const (
	// maxNamedProcesses bounds the pids in a message.
	maxNamedProcesses = 5
	// quietWait is how long processes may take to end before the log names them.
	quietWait = 5 * time.Second
)

// A Job says whose processes to look for.
type Job struct {
	Token     string
	UID       uint32
	MountRoot string
}

// AwaitExit returns nil once none of a job's processes is left on this host.
// If ctx ends first, it returns the first few pids that it was waiting for.
// A scheduler may start the stage-out while a cancelled job is still writing.
func AwaitExit(ctx context.Context, job Job) (pids []int, err error) {
	var seen atomic.Pointer[[]int]
	seen.Store(new([]int))
	done := make(chan error, 1)
	// Reading about a process blocks for as long as a dead file system holds it.
	go func() { done <- job.awaitExit(ctx, &seen) }()
	slow := time.AfterFunc(quietWait, func() {
		slog.Info("waiting for a job's processes to end", "token", job.Token, "pids", *seen.Load())
	})
	defer slow.Stop()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		return nil, nil
	}
	return *seen.Load(), err
}

func (j Job) awaitExit(ctx context.Context, seen *atomic.Pointer[[]int]) error {
	// A process that forks and exits during one search can hide its child from it.
	for emptySearches := 0; emptySearches < 2; {
		processes, err := procfs.AllProcs()
		if err != nil {
			return fmt.Errorf("look for the job's processes: %w", err)
		}
		var pids []int
		for _, p := range processes {
			if len(pids) < maxNamedProcesses && j.owns(p) {
				pids = append(pids, p.PID)
			}
		}
		if len(pids) == 0 {
			emptySearches++
			continue
		}
		emptySearches = 0
		seen.Store(&pids)
		if err := awaitProcess(ctx, pids[0]); err != nil {
			return err
		}
	}
	return nil
}

// owns knows a job's processes by their environment, and those that have
// cleared it by the scheduler's process that outlives them.
func (j Job) owns(p procfs.Proc) bool {
	var stat unix.Stat_t
	if unix.Stat(fmt.Sprintf("/proc/%d", p.PID), &stat) != nil {
		return false
	}
	marker, marks := all.Schedulers.Owner(j.Token).(scheduler.ProcessMarker)
	if stat.Uid == j.UID && p.PID != os.Getpid() {
		environment, _ := p.Environ() // a process that has gone has none
		if slices.Contains(environment, model.JobVariable+"="+j.Token) {
			return true
		}
		if marks && j.confirms(marker, p, environment) {
			return true
		}
	}
	if !marks || stat.Uid != 0 {
		return false
	}
	words, _ := p.CmdLine()
	return marker.Supervises(j.Token, words) && j.visibleTo(p)
}

// confirms reports whether a process has the job's token, and also was told of the job's buffers, was started
// by this node's scheduler, or is using one of the buffers. The token alone is not enough: every cluster counts from 1.
func (j Job) confirms(marker scheduler.ProcessMarker, p procfs.Proc, environment []string) bool {
	hasToken, startedHere := marker.Marks(j.Token, environment)
	if !hasToken {
		return false
	}
	prefix := filepath.Join(j.MountRoot, j.Token) + "_"
	words, _ := p.CmdLine()
	if slices.ContainsFunc(slices.Concat(environment, words), func(text string) bool { return strings.Contains(text, prefix) }) {
		return true
	}
	return startedHere && j.visibleTo(p) || uses(p, prefix)
}

// visibleTo is false of a process that has another directory in the place of
// the mount root, as those of a cluster in containers on this host do.
func (j Job) visibleTo(p procfs.Proc) bool {
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", p.PID, j.MountRoot))
	if errors.Is(err, os.ErrPermission) {
		// A daemon without root may only read whether the process is in a container.
		status, _ := p.NewStatus()
		return len(status.NSpids) <= 1
	}
	ours, _ := os.Stat(j.MountRoot)
	return !errors.Is(err, os.ErrNotExist) && (theirs == nil || ours == nil || os.SameFile(theirs, ours))
}

// uses reports whether a process works in, or has opened or mapped a file of, a mount point with the prefix.
func uses(p procfs.Proc, prefix string) bool {
	paths, _ := p.FileDescriptorTargets() // a process that has gone uses nothing
	if cwd, err := p.Cwd(); err == nil {
		paths = append(paths, cwd)
	}
	mappings, _ := p.ProcMaps()
	for _, m := range mappings {
		paths = append(paths, m.Pathname)
	}
	entries, _ := os.ReadDir(filepath.Dir(prefix))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), filepath.Base(prefix)) {
			continue
		}
		// The kernel shows where a link leads, and a directory pool's mount points are links.
		top, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(prefix), entry.Name()))
		if err == nil && slices.ContainsFunc(paths, func(path string) bool { return files.Within(path, top) }) {
			return true
		}
	}
	return false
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
