package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/host/account"
)

// An identity is who the worker becomes.
type identity account.Account

// identify decides who copies. It gives up on a slow directory service when ctx ends.
func identify(ctx context.Context, j Job) (identity, error) {
	if j.Owner.UID == 0 && len(j.CentralRoots) > 0 {
		return identity{}, errors.New("nothing is staged as root; submit the job as an ordinary user")
	}
	if self := os.Geteuid(); self != 0 && uint32(self) != j.Owner.UID {
		return identity{}, fmt.Errorf("this daemon runs as uid %d and cannot copy for uid %d; run it as root", self, j.Owner.UID)
	}
	found, err := account.OfJob(ctx, j.Owner)
	if ctx.Err() != nil {
		err = fmt.Errorf("the copy was stopped: %w", context.Cause(ctx))
	}
	return identity(found), err
}

// assume gives up root for good. It happens here and not before exec, because
// exec makes a process traceable by its user, who could then forge reports and
// write to the journal. The caller's thread must live as long as the process.
func (who identity) assume() error {
	if os.Geteuid() == 0 {
		groups := make([]int, len(who.Groups))
		for i, gid := range who.Groups {
			groups[i] = int(gid)
		}
		// Root in a user namespace may be denied this, and keeps only its own groups.
		if err := syscall.Setgroups(groups); err != nil && who.UID != 0 {
			return fmt.Errorf("take the groups of uid %d: %w", who.UID, err)
		}
		if err := syscall.Setgid(int(who.GID)); err != nil {
			return fmt.Errorf("become gid %d: %w", who.GID, err)
		}
		if err := syscall.Setuid(int(who.UID)); err != nil {
			return fmt.Errorf("become uid %d: %w", who.UID, err)
		}
	}
	// A change of user resets both of these.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid tracing: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("tie the copy to the daemon: %w", err)
	}
	return nil
}
