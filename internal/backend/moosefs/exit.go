package moosefs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"dataaccelerator/internal/base/wait"
)

// A client that has been unmounted first lets its writing threads finish. It then takes up to three seconds
// to end the others and to log out, and a job's results need not wait for that.

// awaitWriters reports whether a client has soon sent all that it will ever send.
func awaitWriters(ctx context.Context, client process, pid int) bool {
	defer hurry(client, pid)()
	return client != noProcess && wait.Retry(ctx, busyGrace/2, func() error {
		if mayWrite(pid) && !client.hasEnded() {
			return errors.New("it may still write")
		}
		return nil
	}) == nil
}

// mayWrite is false once a client has closed the kernel's device, and the pipe that each of its reading and writing threads has.
func mayWrite(pid int) bool {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		target, _ := os.Readlink(dir + entry.Name()) // it has just been closed
		if strings.HasSuffix(target, "/fuse") || strings.HasPrefix(target, "pipe:") {
			return true
		}
	}
	return err != nil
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
