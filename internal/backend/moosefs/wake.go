package moosefs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
)

// wakeSignal is glibc's SIGSETXID. Its handler does nothing unless the process sent it itself,
// and no other signal is both handled and harmless.
const wakeSignal = unix.Signal(33)

// hurry wakes a daemon's threads, for a few seconds or until stop is called. Several of them sleep a second between
// their turns. The pauses that mean something, such as those between attempts to write, go on after a signal.
func hurry(daemon process, pid int) (stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	var waking sync.WaitGroup
	waking.Go(func() {
		for ; daemon != noProcess && ctx.Err() == nil; wait.Sleep(ctx, 10*time.Millisecond) {
			asleep, _ := sleepers(pid) // they then take their own time
			for _, s := range asleep {
				if !daemon.hasEnded() {
					_ = unix.Tgkill(pid, s.tid, wakeSignal) // the thread may just have ended
				}
			}
		}
	})
	return func() {
		cancel()
		waking.Wait()
	}
}

// A sleeper is a thread that wakeSignal would wake. blocks holds the signals that it blocks.
type sleeper struct {
	tid    int
	blocks uint64
}

// sleepers lists a daemon's, oldest first.
func sleepers(pid int) (all []sleeper, _ error) {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		tid, _ := strconv.Atoi(name)
		if !isAsleep(pid, tid) {
			continue
		}
		status, gone := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", pid, tid))
		if gone != nil {
			continue
		}
		if signalSet(status, "SigCgt")&(1<<(wakeSignal-1)) == 0 {
			return nil, wait.Final(errors.New("MooseFS is not linked with glibc, and the signal would kill it"))
		}
		all = append(all, sleeper{tid, signalSet(status, "SigBlk")})
	}
	return all, err
}

// signalSet reads a mask from a thread's status. One that is not there is empty.
func signalSet(status []byte, name string) (set uint64) {
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	_, _ = fmt.Sscanf(rest, "%x", &set)
	return set
}

func isAsleep(pid, tid int) bool {
	call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", pid, tid)) // a thread that has ended is not asleep
	number, _, _ := strings.Cut(string(call), " ")
	return number == strconv.Itoa(unix.SYS_CLOCK_NANOSLEEP) || number == strconv.Itoa(unix.SYS_NANOSLEEP) // by the age of glibc
}
