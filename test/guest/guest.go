package guest

import (
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/model"
)

const qemu = "qemu-system-x86_64"

// A Guest has two NUMA zones of one CPU and 1.5 GiB each.
type Guest struct {
	Name, Address string

	t       testing.TB
	network *Network
	args    []string
	machine *exec.Cmd
	// stopped is closed when machine has ended.
	stopped chan struct{}
	agent   *rpc.Client
}

// Add describes a guest, for Boot to start. Its NVMe drives alternate between
// the zones, and have the serial numbers NAME-0 and up.
func (n *Network) Add(name string, drives ...model.Size) *Guest {
	number, socket := n.plug(name)
	g := &Guest{Name: name, Address: fmt.Sprint("10.9.0.", number), t: n.t, network: n}
	add := func(format string, args ...any) {
		g.args = append(g.args, strings.Fields(fmt.Sprintf(format, args...))...)
	}
	add("-accel tcg -machine q35 -cpu qemu64 -smp 2,sockets=2 -m 3G -nodefaults -display none -no-reboot")
	for zone := range 2 {
		add("-object memory-backend-ram,id=m%d,size=1536M -numa node,nodeid=%[1]d,cpus=%[1]d,memdev=m%[1]d", zone)
		add("-device pxb-pcie,id=zone%d,bus=pcie.0,numa_node=%[1]d,bus_nr=%d", zone, 64*(zone+1))
	}
	g.args = append(g.args, "-kernel", n.image.kernel, "-initrd", n.image.initrd,
		"-append", "console=ttyS0 loglevel=4 panic=-1 mitigations=off")
	add("-chardev file,id=console,append=on,path=%s -serial chardev:console", n.path(name+".log"))
	for tag, path := range map[string]string{"host": "/", "extra": n.image.dir} {
		add("-fsdev local,id=%s,path=%s,security_model=none,readonly=on,multidevs=remap", tag, path)
		add("-device virtio-9p-pci,bus=pcie.0,fsdev=%s,mount_tag=%[1]s", tag)
	}
	add("-netdev dgram,id=net,local.type=unix,local.path=%s,remote.type=unix,remote.path=%s", socket, n.path("hub"))
	add("-device virtio-net-pci,bus=pcie.0,netdev=net,romfile=,mac=02:00:00:00:00:%02x", number)
	add("-chardev socket,id=agent,path=%s -device virtio-serial-pci,bus=pcie.0 -device virtserialport,chardev=agent", n.path(name+".agent"))
	for i, size := range drives {
		file := n.path(fmt.Sprintf("%s-%d.img", name, i))
		must(n.t, errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, int64(size))))
		add("-drive id=d%d,file=%s,format=raw,if=none,cache=unsafe,discard=unmap", i, file)
		add("-device pcie-root-port,id=p%d,bus=zone%d,chassis=%d -device nvme,bus=p%[1]d,drive=d%[1]d,serial=%[4]s-%[1]d", i, i%2, i+1, name)
	}
	n.t.Cleanup(func() {
		g.PowerOff()
		if n.t.Failed() {
			console, _ := os.ReadFile(n.path(name + ".log"))
			n.t.Logf("the end of %s's console:\n%s", name, console[max(len(console)-6000, 0):])
		}
	})
	return g
}

// Boot starts the guests side by side, and returns when they answer. Only their drives outlast PowerOff.
func Boot(guests ...*Guest) {
	var listeners []*net.UnixListener
	for _, g := range guests {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: g.network.path(g.Name + ".agent")})
		must(g.t, err)
		defer listener.Close()
		listeners = append(listeners, listener)
		log, err := os.OpenFile(g.network.path(g.Name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		must(g.t, err)
		defer log.Close()
		g.machine = exec.Command(qemu, g.args...)
		g.machine.Stderr = log
		g.machine.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		must(g.t, g.machine.Start())
		g.stopped = make(chan struct{})
		go func(machine *exec.Cmd, stopped chan struct{}) {
			_ = machine.Wait() // it is killed, or stops in place of a reboot
			close(stopped)
		}(g.machine, g.stopped)
	}
	for i, g := range guests {
		must(g.t, listeners[i].SetDeadline(time.Now().Add(30*time.Second)))
		conn, err := listeners[i].Accept()
		must(g.t, err)
		must(g.t, conn.SetDeadline(time.Now().Add(scriptLimit)))
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			g.t.Fatalf("%s did not start: %v", g.Name, err)
		}
		must(g.t, conn.SetDeadline(time.Time{}))
		g.agent = rpc.NewClient(conn)
		g.Run(fmt.Sprintf("hostname %s; ip link set lo up; ip link set eth0 up; ip address add %s/24 dev eth0", g.Name, g.Address))
	}
}

// PowerOff stops the guest at once.
func (g *Guest) PowerOff() {
	if g.machine != nil && g.machine.Process != nil {
		_ = g.machine.Process.Kill() // it may have ended
		<-g.stopped
	}
	if g.agent != nil {
		g.agent.Close()
	}
	g.machine, g.agent = nil, nil
	os.Remove(g.network.path(g.Name + ".net"))
}

// Stopped reports whether the guest has stopped itself, as it does when it is told to reboot.
func (g *Guest) Stopped() bool {
	select {
	case <-g.stopped:
		return true
	default:
		return false
	}
}

// For returns the running guest for a subtest, which its failures then stop.
func (g *Guest) For(t testing.TB) *Guest {
	same := *g
	same.t = t
	return &same
}

// Try runs a bash script as root, and returns what it printed, trimmed.
func (g *Guest) Try(script string) (string, error) {
	var result Result
	select {
	case call := <-g.agent.Go("Agent.Run", script, &result, nil).Done:
		if call.Error == nil && result.Failure != "" {
			call.Error = errors.New(result.Failure)
		}
		return strings.TrimSpace(result.Output), call.Error
	case <-time.After(scriptLimit + time.Minute):
		return "", errors.New("the guest hangs")
	}
}

// Run is Try for a script that must succeed.
func (g *Guest) Run(script string) string {
	g.t.Helper()
	output, err := g.Try(script)
	if err != nil {
		g.t.Fatalf("on %s: %s: %v\n%s", g.Name, script, err, output)
	}
	return output
}

// Await repeats a script until it succeeds.
func (g *Guest) Await(script string) string {
	g.t.Helper()
	for deadline := time.Now().Add(scriptLimit); time.Now().Before(deadline); time.Sleep(time.Second) {
		if output, err := g.Try(script); err == nil {
			return output
		}
	}
	return g.Run(script)
}
