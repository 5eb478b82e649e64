package moosefs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
)

// A client that has been unmounted first lets its writing threads finish. It then takes up to three seconds
// to end the others and to log out, and a job's results need not wait for that.

// awaitLastWords reports whether a client's servers soon have all that it will ever tell them of its files.
func awaitLastWords(ctx context.Context, client process, pid int) bool {
	if client == noProcess {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, busyGrace/2)
	defer cancel()
	soon := func(holds func() bool) bool {
		return wait.Retry(ctx, busyGrace, func() error {
			if !holds() && !client.hasEnded() {
				return errors.New("not yet")
			}
			return nil
		}) == nil
	}
	stop := hurry(client, pid)
	written := soon(func() bool { return !mayWrite(pid) })
	stop()
	// A write does not move its file's times. The reporting thread does that, in its next turn, and gets no answer.
	// A stage-out that came sooner would take the file for unchanged.
	var tid, turns int
	return written && soon(func() bool {
		tid, _ = reportingThread(pid) // there is none while it is awake
		turns = switches(pid, tid)
		return turns > 0 && !client.hasEnded() && unix.Tgkill(pid, tid, wakeSignal) == nil
	}) && soon(func() bool { return switches(pid, tid) > turns && isAsleep(pid, tid) }) && soon(func() bool { return allArrived(pid) })
}

// switches counts the times that a thread has begun to wait.
func switches(pid, tid int) int {
	thread, err := procfs.NewFS(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return 0
	}
	entry, err := thread.Proc(tid)
	if err != nil {
		return 0
	}
	status, _ := entry.NewStatus() // a thread that has ended has none
	return int(status.VoluntaryCtxtSwitches)
}

func openFiles(pid int) ([]string, error) {
	entry, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	return entry.FileDescriptorTargets()
}

// mayWrite is false once a client has closed the kernel's device, and the pipe that each of its reading and writing threads has.
func mayWrite(pid int) bool {
	open, err := openFiles(pid)
	return err != nil || slices.ContainsFunc(open, func(name string) bool { return strings.HasSuffix(name, "/fuse") || strings.HasPrefix(name, "pipe:") })
}

// allArrived reports whether a client is connected, and the other ends have acknowledged all that it has sent.
func allArrived(pid int) (connected bool) {
	const established = 1
	open, _ := openFiles(pid) // it then has no socket
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	sockets, _ := proc.NetTCP()
	for _, s := range sockets {
		if s.St == established && slices.Contains(open, fmt.Sprintf("socket:[%d]", s.Inode)) {
			if s.TxQueue > 0 {
				return false
			}
			connected = true
		}
	}
	return connected
}

// seeOut kills a client that does not end by itself. That comes last, since its master would keep its locks and claims for an hour.
func seeOut(client process, pid int) {
	defer client.release()
	defer hurry(client, pid)()
	if ctx := context.Background(); client.await(ctx, stopLimit) != nil {
		if err := client.kill(ctx, func() {}); err != nil {
			slog.Warn("a MooseFS client does not end after its unmount", "pid", pid, "error", err)
		}
	}
}
