package moosefs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"dataaccelerator/internal/base/wait"
)

// A client that has been unmounted first lets its writing threads finish. It then takes up to three seconds
// to end the others and to log out, and a job's results need not wait for that.

// awaitLastWords reports whether a client's servers soon have all that it will ever tell them of its files.
func awaitLastWords(ctx context.Context, client process) bool {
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
	stop := client.hurry()
	written := soon(func() bool { return !mayWrite(client.pid) })
	stop()
	if !written {
		return false
	}
	// A write does not move its file's times. The reporting thread does that, in its next turn, and gets no answer.
	// A stage-out that came sooner would take the file for unchanged.
	var reporter thread
	var waits uint64
	woken := func() bool {
		reporter, _ = reportingThread(client) // there is none while it is awake
		waits = reporter.waits()
		return waits > 0 && !client.hasEnded() && reporter.wake() == nil
	}
	reported := func() bool { return reporter.waits() > waits && reporter.isAsleep() }
	arrived := func() bool { return allArrived(client.pid) }
	return soon(woken) && soon(reported) && soon(arrived)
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
func seeOut(client process) {
	defer client.release()
	defer client.hurry()()
	if ctx := context.Background(); client.await(ctx, stopLimit) != nil {
		if err := client.kill(ctx, func() {}); err != nil {
			slog.Warn("a MooseFS client does not end after its unmount", "pid", client.pid, "error", err)
		}
	}
}
