package backendtest

import (
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// fleet is what the clusters in one set of guests share. They run one after another.
var fleet = struct {
	// nextOffset, nextNumber and nextPort go on counting, so that a failed test's remains stay apart.
	nextOffset           model.Size
	nextNumber, nextPort int
	manager              *protocol.Volume
}{nextOffset: model.GiB, nextNumber: 1, nextPort: FirstPort}

// InGuests returns a cluster of three guests that run ServeInGuest, for a test that runs on c1.
// Somebody else must start a daemon again when it dies, and a server when it stops.
func InGuests(t testing.TB, s Subject) *Cluster {
	patience = 8 * time.Minute // emulation is slow
	c := &Cluster{
		SliceSize: 512 * model.MiB, t: t, subject: s, nextPort: &fleet.nextPort,
		inGuests: true, unreleased: map[model.ID]protocol.Volume{},
	}
	host := func(name, dir string) *Host {
		h := &Host{Name: name, Address: guestAddresses[name], Dir: filepath.Join(GuestDir, dir), t: t, cluster: c}
		h.dial()
		t.Cleanup(func() { h.calls.Close() })
		return h
	}
	c.S1, c.S2, c.C1, c.Other = host("s1", "s1"), host("s2", "s2"), host("c1", "c1"), host("c1", "other")
	Must(t, os.MkdirAll(c.Other.Dir, 0o755), os.Chmod(c.C1.Dir, 0o755))
	if s.Managed && fleet.manager == nil {
		slice := c.guestSlice(model.Slice{Host: "s1", Size: model.GiB, Length: model.GiB})
		v := protocol.Volume{ID: "manager", Backend: s.Name, Manages: true, Capacity: slice.Size}
		v.Slices = []protocol.Slice{{Slice: slice, Address: c.S1.Address}}
		fleet.manager = new(c.Create(v))
	}
	t.Cleanup(c.clearGuests)
	return c
}

func (c *Cluster) guestSlice(s model.Slice) model.Slice {
	s.Drive = guestDrive(s.Host)
	s.Number = fleet.nextNumber
	s.Offset = fleet.nextOffset
	fleet.nextNumber = s.Number + 2
	fleet.nextOffset = s.Offset + s.Length
	return s
}

// Manager returns the volume that others are registered with.
func (c *Cluster) Manager() protocol.Volume { return *fleet.manager }

func (c *Cluster) clearGuests() {
	c.Other.dial() // it shares c1's daemon, which may have been restarted
	for _, h := range []*Host{c.C1, c.Other} {
		for _, m := range h.Mounts() {
			h.Unmount(filepath.Base(m.Mountpoint))
		}
	}
	for _, v := range c.unreleased {
		c.Do(Destroy, v)
		c.Release(v)
	}
}

// Release does what follows Destroy in guests: it erases the slices, and then calls on the manager.
func (c *Cluster) Release(v protocol.Volume) {
	c.t.Helper()
	delete(c.unreleased, v.ID)
	for _, h := range c.Servers(v) {
		for _, s := range v.Slices {
			if s.Host == h.Name {
				Must(c.t, h.calls.Call("daemon.Erase", s.Slice, &struct{}{}))
			}
		}
	}
	if v.Manager != nil {
		Must(c.t, c.S1.Do(Call{Method: Destroy, Volume: Unregistering(v)}))
	}
}

// Unregistering returns v as its manager's host gets it last.
func Unregistering(v protocol.Volume) protocol.Volume {
	v.Slices = nil
	v.Manager = new(*v.Manager)
	v.Manager.Due = true
	return v
}

func (c *Cluster) checkGuestsAreClear(volumes []protocol.Volume) {
	c.t.Helper()
	for _, v := range volumes {
		c.Release(v)
	}
	const common = `{ findmnt -rno TARGET | grep '^` + GuestDir + `/.' || true; find ` + GuestDir + ` -xdev ! -type d ! -name lock; } |
		{ grep -v /volumes/manager/ || true; }` + "\n"
	for _, h := range c.Hosts() {
		left := h.Script(common + c.subject.Leftovers)
		for deadline := time.Now().Add(time.Minute); left != "" && time.Now().Before(deadline); time.Sleep(time.Second) {
			left = h.Script(common + c.subject.Leftovers) // a detached client ends by itself
		}
		if left != "" {
			c.t.Errorf("left on %s:\n%s", h.Name, left)
		}
	}
}

func (h *Host) dial() {
	Eventually(h.t, h.Name+"'s daemon", func() bool {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(h.Address, guestPort), time.Second)
		if err == nil {
			h.calls = rpc.NewClient(conn)
		}
		return err == nil
	})
}

// Script runs bash on a guest, and returns what it prints.
func (h *Host) Script(text string) string {
	h.t.Helper()
	var output string
	if err := h.calls.Call("daemon.Script", text, &output); err != nil {
		h.t.Fatalf("on %s: %s: %v", h.Name, text, err)
	}
	return strings.TrimSpace(output)
}

// replaceDaemon runs a script that ends the daemon, and returns when another answers.
func (h *Host) replaceDaemon(script string) {
	const identity = "cat /proc/sys/kernel/random/boot_id; echo $PPID"
	before := h.Script(identity)
	h.calls.Go("daemon.Script", script, new(string), nil)
	Eventually(h.t, "a new daemon on "+h.Name, func() bool {
		time.Sleep(100 * time.Millisecond)
		h.dial()
		var now string
		select {
		case call := <-h.calls.Go("daemon.Script", identity, &now, nil).Done:
			return call.Error == nil && strings.TrimSpace(now) != before
		case <-time.After(10 * time.Second):
			return false
		}
	})
	if h == h.cluster.C1 {
		h.cluster.Other.dial()
	}
}

func (h *Host) restartGuest() { h.replaceDaemon("kill -9 $PPID") }

// rebootGuest stops no server first. The test's own guest can only restart its daemon.
func (h *Host) rebootGuest() {
	if h.Name == "c1" {
		h.restartGuest()
		return
	}
	h.replaceDaemon("sync; echo b >/proc/sysrq-trigger")
	if fleet.manager != nil && slices.Contains(fleet.manager.Hosts(), h.Name) {
		h.cluster.Do(Serve, *fleet.manager)
	}
}

func (c *Cluster) register(v *protocol.Volume) {
	if fleet.manager != nil {
		v.Label = string(v.ID[:8])
		v.Manager = &protocol.Manager{
			Manager: model.Manager{Buffer: fleet.manager.ID, Host: "s1"}, Addresses: []string{c.S1.Address + "@tcp"},
		}
	}
}
