package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// A hungStorage is a file system that answers no lookup until it is released.
// Not even SIGKILL frees a process that waits for it.
type hungStorage struct {
	fs.Inode
	callers  chan uint32
	released chan struct{}
	release  func()
}

func (h *hungStorage) Lookup(ctx context.Context, _ string, _ *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	caller, _ := fuse.FromContext(ctx)
	select {
	case h.callers <- caller.Pid:
	default:
	}
	<-h.released
	return nil, syscall.ENOENT
}

// hang returns a job whose worker will wait on central storage.
func hang(t *testing.T) (*site, *hungStorage, Job) {
	need.Root(t)
	t.Parallel()
	s := newSite(t)
	h := &hungStorage{callers: make(chan uint32, 1), released: make(chan struct{})}
	h.release = sync.OnceFunc(func() { close(h.released) })
	server, err := fs.Mount(s.central, h, &fs.Options{MountOptions: fuse.MountOptions{DirectMountStrict: true, AllowOther: true}})
	s.check(err)
	t.Cleanup(func() {
		h.release()
		s.check(syscall.Unmount(s.central, syscall.MNT_DETACH))
		server.Wait()
	})
	return s, h, s.job(false, line(model.File, s.central+"/f", "f"))
}

// worker waits until the worker hangs, and returns its pid.
func (h *hungStorage) worker(s *site) (pid int) {
	select {
	case thread := <-h.callers:
		_, err := fmt.Sscan(status(s, int(thread), "Tgid"), &pid)
		s.check(err)
	case <-time.After(time.Minute):
		s.Fatal("no worker reached central storage")
	}
	return pid
}

func status(s *site, pid int, field string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	s.check(err)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.Join(strings.Fields(value), " ")
}

// watch returns a function that waits for a process to end.
func watch(s *site, pid int) func() {
	fd, err := unix.PidfdOpen(pid, 0)
	s.check(err)
	s.Cleanup(func() { unix.Close(fd) })
	return func() {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 60_000)
			if ready == 1 {
				return
			}
			if err != unix.EINTR {
				s.Fatalf("the worker lives on (%v)", err)
			}
		}
	}
}

// freeze signals every thread, so that none runs on while another takes the signal.
func freeze(s *site, pid int) {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	s.check(err)
	for _, thread := range threads {
		tid, err := strconv.Atoi(thread.Name())
		s.check(err)
		s.check(unix.Tgkill(pid, tid, unix.SIGSTOP))
	}
}

func begin(ctx context.Context, j Job) <-chan model.Outcome {
	outcome := make(chan model.Outcome, 1)
	go func() { outcome <- Run(ctx, j, Line{}) }()
	return outcome
}

func TestWorkerIsConfinedAndItsDeathIsReported(t *testing.T) {
	s, h, j := hang(t)
	outcome := begin(t.Context(), j)
	pid := h.worker(s)
	for field, want := range map[string]string{
		"Uid":    "54321 54321 54321 54321",
		"Gid":    "54322 54322 54322 54322",
		"Groups": "54322",
		"CapPrm": "0000000000000000",
	} {
		if got := status(s, pid, field); got != want {
			t.Errorf("%s is %s, want %s", field, got, want)
		}
	}
	// The kernel gives root the files of a process that cannot be traced.
	var st syscall.Stat_t
	s.check(syscall.Stat(fmt.Sprintf("/proc/%d/fd", pid), &st))
	if st.Uid != 0 {
		t.Error("the user can reach the worker's descriptors")
	}
	s.check(syscall.Kill(pid, syscall.SIGKILL))
	h.release()
	s.expectFailure(<-outcome, "ended early", "killed")
}

func TestCancelReturnsThoughTheWorkerIsStuckInTheKernel(t *testing.T) {
	s, h, j := hang(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	outcome := begin(ctx, j)
	ended := watch(s, h.worker(s))
	cancel()
	s.expectFailure(<-outcome, "was stopped")
	h.release()
	ended()
}

func TestHungStorageTripsTheStallLimit(t *testing.T) {
	s, _, j := hang(t)
	j.StallLimit = 100 * time.Millisecond
	s.fail(j, "stalled", "100ms")
}

func TestStoppedWorkerTripsTheStallLimit(t *testing.T) {
	s, h, j := hang(t)
	j.StallLimit = 5 * time.Second
	outcome := begin(t.Context(), j)
	pid := h.worker(s)
	ended := watch(s, pid)
	freeze(s, pid)
	h.release()
	s.expectFailure(<-outcome, "stalled")
	ended()
}

func TestStoppedWorkerDiesWithTheDaemon(t *testing.T) {
	s, h, j := hang(t)
	text, err := json.Marshal(j)
	s.check(err)
	daemon := exec.CommandContext(t.Context(), "/proc/self/exe", daemonArgument, string(text))
	s.check(daemon.Start())
	pid := h.worker(s)
	ended := watch(s, pid)
	freeze(s, pid)
	h.release()
	s.check(daemon.Process.Kill())
	_ = daemon.Wait() // it was killed
	ended()
}

func TestUnprivilegedDaemonServesOnlyItsOwnUser(t *testing.T) {
	need.Root(t)
	s := newSite(t)
	s.write(s.central+"/f", "f")
	run := func(j Job) (o model.Outcome) {
		j.Journal = ""
		text, err := json.Marshal(j)
		s.check(err)
		daemon := exec.Command("/proc/self/exe", daemonArgument, string(text))
		daemon.Dir = "/"
		daemon.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: s.user.UID, Gid: s.user.GID}}
		text, err = daemon.Output()
		s.check(err)
		s.check(json.Unmarshal(text, &o))
		return o
	}
	j := s.job(false, line(model.File, s.central+"/f", "f"))
	if o := run(j); o.Error != "" {
		t.Fatal(o.Error)
	}
	s.expect(s.striped, contents{"f": "f"})
	j.Owner.UID++
	s.expectFailure(run(j), "run it as root")
}
