package backendtest

import (
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// A Host has a directory and a daemon, in a guest or in a network namespace. The latter's mounts are in the test's view.
type Host struct {
	Name, Address string
	// Dir holds the backend's directory, and the mount points.
	Dir string

	t       testing.TB
	cluster *Cluster
	bridge  string
	// anchor keeps the network namespace while the daemon restarts.
	anchor, daemon *exec.Cmd
	calls          *rpc.Client
}

func (h *Host) boot() {
	h.anchor = exec.Command("sleep", "infinity")
	h.anchor.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	Must(h.t, h.anchor.Start())
	pid := strconv.Itoa(h.anchor.Process.Pid)
	// The hardware address is fixed, so that other hosts' ARP entries outlast a reboot.
	hardware := "02:00:00:00:00:0" + h.Address[len(h.Address)-1:]
	run(h.t, exec.Command("ip", "link", "add", "v"+pid, "up", "master", h.bridge,
		"type", "veth", "peer", "name", "eth0", "address", hardware, "netns", pid))
	setUp := h.Command("ip", "-batch", "-")
	setUp.Stdin = strings.NewReader("link set lo up\nlink set eth0 up\naddress add " + h.Address + "/24 dev eth0\n")
	run(h.t, setUp)
	h.startDaemon()
}

// Command returns a command that runs on the host.
func (h *Host) Command(args ...string) *exec.Cmd {
	if h.cluster.inGuests {
		return exec.Command(args[0], args[1:]...) // the test runs on c1
	}
	return exec.Command("nsenter", append([]string{"--net", "--target", strconv.Itoa(h.anchor.Process.Pid)}, args...)...)
}

// InNetwork runs work in the host's network namespace, where the sockets that it opens stay.
func (h *Host) InNetwork(work func()) {
	runtime.LockOSThread()
	ours, err := os.Open("/proc/thread-self/ns/net")
	Must(h.t, err)
	defer ours.Close()
	hosts, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", h.anchor.Process.Pid))
	Must(h.t, err)
	defer hosts.Close()
	Must(h.t, unix.Setns(int(hosts.Fd()), unix.CLONE_NEWNET))
	work()
	Must(h.t, unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
}

func (h *Host) startDaemon() {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	Must(h.t, err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "daemon"), os.NewFile(uintptr(pair[1]), "test")
	defer theirs.Close()
	h.daemon = h.Command(fmt.Sprintf("/proc/%d/exe", os.Getpid()), h.Name, h.StateDir())
	h.daemon.Env = append(os.Environ(), roleVariable+"="+daemonRole)
	h.daemon.Stderr = os.Stderr
	h.daemon.ExtraFiles = []*os.File{theirs}
	Must(h.t, h.daemon.Start())
	h.calls = rpc.NewClient(ours)
}

// StateDir is the backend's own directory.
func (h *Host) StateDir() string { return filepath.Join(h.Dir, "state") }

// Begin sends a call to the daemon, and returns a function that waits for its result.
func (h *Host) Begin(c Call) (wait func() error) {
	var step Step
	call := h.calls.Go("daemon.Do", c, &step, nil)
	return func() error {
		if err := (<-call.Done).Error; err != nil {
			return fmt.Errorf("%s on %s: %w", c.Method, h.Name, err)
		}
		if h.cluster.inGuests {
			h.cluster.Steps = append(h.cluster.Steps, step)
		}
		return nil
	}
}

// Do makes a call.
func (h *Host) Do(c Call) error { return h.Begin(c)() }

// Mount mounts v under a name, knowing no more of it than a compute node. It returns the directory that its owner can write.
func (h *Host) Mount(v protocol.Volume, access model.Access, name string) string {
	h.t.Helper()
	path := filepath.Join(h.Dir, name)
	Must(h.t, h.Do(Call{Method: Mount, Volume: v.ForClient(access).ForNode(), Path: path}))
	return filepath.Join(path, model.StripedDir)
}

// Unmount undoes Mount.
func (h *Host) Unmount(name string) {
	h.t.Helper()
	Must(h.t, h.Do(Call{Method: Unmount, Path: filepath.Join(h.Dir, name)}))
}

// Restart kills the daemon alone, and starts another.
func (h *Host) Restart() {
	if h.cluster.inGuests {
		h.restartGuest()
		return
	}
	end(h.daemon)
	h.calls.Close()
	h.startDaemon()
}

// Reboot ends the host's processes, mounts and firewall. Its directory and drives stay.
func (h *Host) Reboot() {
	if h.cluster.inGuests {
		h.rebootGuest()
		return
	}
	h.powerOff()
	h.boot()
}

func (h *Host) powerOff() {
	end(h.daemon)
	h.calls.Close()
	Eventually(h.t, "the end of "+h.Name+"'s processes", func() bool { return h.Signal("", unix.SIGKILL) == 0 })
	for _, m := range slices.Backward(h.Mounts()) {
		Must(h.t, unix.Unmount(m.Mountpoint, unix.MNT_DETACH))
	}
	run(h.t, exec.Command("ip", "link", "delete", "v"+strconv.Itoa(h.anchor.Process.Pid)))
	end(h.anchor)
}

// Mounts lists the host's mounts.
func (h *Host) Mounts() []*mountinfo.Info {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(h.Dir))
	Must(h.t, err)
	return mounts
}

// Processes lists the host's processes of a program, or all for "", but for its daemon.
func (h *Host) Processes(program string) (found []procfs.Proc) {
	network := func(pid int) string {
		name, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)) // a process that has ended is in none
		return name
	}
	all, err := procfs.AllProcs()
	Must(h.t, err)
	ours := network(h.anchor.Process.Pid)
	for _, p := range all {
		if p.PID == h.anchor.Process.Pid || p.PID == h.daemon.Process.Pid || network(p.PID) != ours {
			continue
		}
		if name, _ := p.Comm(); program == "" || name == program {
			found = append(found, p)
		}
	}
	return found
}

// Signal sends a signal to what Processes lists, and returns their number.
func (h *Host) Signal(program string, signal unix.Signal) int {
	processes := h.Processes(program)
	for _, p := range processes {
		_ = unix.Kill(p.PID, signal) // it may just have ended
	}
	return len(processes)
}

func end(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()         // it was killed
}
