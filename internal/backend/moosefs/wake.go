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
func (p process) hurry() (stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	var waking sync.WaitGroup
	waking.Go(func() {
		for ; p != noProcess && ctx.Err() == nil; wait.Sleep(ctx, 10*time.Millisecond) {
			asleep, _ := p.sleepers() // they then take their own time
			for _, t := range asleep {
				if !p.hasEnded() {
					_ = t.wake() // the thread may just have ended
				}
			}
		}
	})
	return func() {
		cancel()
		waking.Wait()
	}
}

// sleepers lists the threads that wakeSignal would wake, oldest first.
func (p process) sleepers() (all []thread, _ error) {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/task", p.pid))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		tid, _ := strconv.Atoi(name)
		t := thread{p.pid, tid}
		if !t.isAsleep() {
			continue
		}
		caught, known := t.status("SigCgt", 16)
		if !known {
			continue
		}
		if caught&(1<<(wakeSignal-1)) == 0 {
			return nil, wait.Final(errors.New("MooseFS is not linked with glibc, and the signal would kill it"))
		}
		all = append(all, t)
	}
	return all, err
}

type thread struct{ pid, tid int }

func (t thread) wake() error { return unix.Tgkill(t.pid, t.tid, wakeSignal) }

// read returns one of the thread's files in /proc, or nothing once it has ended.
func (t thread) read(name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/%s", t.pid, t.tid, name))
	return string(text)
}

// status reads one number. The procfs package leaves the signal masks out.
func (t thread) status(name string, base int) (value uint64, known bool) {
	_, rest, _ := strings.Cut(t.read("status"), "\n"+name+":\t")
	digits, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseUint(digits, base, 64)
	return value, err == nil
}

// waits counts the times that the thread has begun to wait, or is zero once it has ended.
func (t thread) waits() uint64 {
	count, _ := t.status("voluntary_ctxt_switches", 10)
	return count
}

func (t thread) isAsleep() bool {
	number, _, _ := strings.Cut(t.read("syscall"), " ")
	return number == strconv.Itoa(unix.SYS_CLOCK_NANOSLEEP) || number == strconv.Itoa(unix.SYS_NANOSLEEP) // by the age of glibc
}
