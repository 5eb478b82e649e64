//go:build vm

package vm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	. "dataaccelerator/internal/backend/backendtest" //nolint:revive // the story reads better without the prefix
	"dataaccelerator/internal/model"
)

// A story is one volume's life, with the faults that only the real programs can show. CI replays its recording.
type story struct {
	*Cluster
	t *testing.T
	v protocol.Volume
}

func (s story) refuses(h *Host, call Call, refusal string) {
	s.t.Helper()
	call.Refusal = refusal
	Must(s.t, h.Do(call))
}

func (s story) mountCall(v protocol.Volume, name string) Call {
	return Call{Method: Mount, Volume: v.ForClient(model.OwnAccess), Path: filepath.Join(s.C1.Dir, name)}
}

func tellStory(t *testing.T, c *Cluster, name string) {
	s := story{Cluster: c, t: t, v: c.Plan(c.S1, c.S2)}
	s.v.Secret = "recorded"
	defer func() {
		for _, step := range c.Steps {
			for _, e := range step.Exchanges {
				if e.Took > 10*time.Second {
					t.Logf("    %s: %.70s", e.Took.Round(time.Second), e.Command)
				}
			}
		}
	}()
	s.v = c.Create(s.v)
	dir := c.C1.Mount(s.v, model.OwnAccess, "job")
	c.C1.Mount(s.v, model.OwnAccess, "job")
	Write(t, dir+"/kept", Noise(1, 5*model.MiB))
	empty := s.fillFirstSlice(name, dir)
	s.v = c.Extend(s.v, c.S2)
	absent := map[string]string{"lustre": "OST0002 on s2 has not joined", "beegfs": "2 of 3 storage targets are online"}[name]
	s.refuses(c.S1, Call{Method: Create, Volume: s.v, Limit: 30 * time.Second}, absent)
	s.v = c.Create(s.v)
	empty()
	map[string]func(string){"lustre": s.lustreAtWork, "beegfs": s.beegfsAtWork}[name](dir)
	Expect(t, dir+"/kept", Noise(1, 5*model.MiB))
	c.C1.Unmount("job")

	// A client is left with unsent data when its servers go.
	dir = c.C1.Mount(s.v, model.OwnAccess, "job")
	mapping := s.dirty(dir + "/unsent")
	c.Do(Destroy, s.v)
	c.Do(Destroy, s.v)
	s.refuses(c.C1, Call{Method: Unmount, Path: filepath.Dir(dir), Limit: 20 * time.Second}, "did not confirm its last writes")
	if name == "lustre" { // the manual's way to end a client that waits for an erased buffer
		c.C1.Script(fmt.Sprintf("lctl set_param osc.%s-*.active=0 mdc.%[1]s-*.active=0", s.v.Label))
	}
	Must(t, unix.Munmap(mapping))
	c.C1.Unmount("job")
	c.Release(s.v)
	map[string]func(){"lustre": s.lustreAfterwards, "beegfs": s.beegfsAfterwards}[name]()

	var recording bytes.Buffer
	for _, step := range c.Steps {
		Must(t, json.NewEncoder(&recording).Encode(step))
	}
	Must(t, os.WriteFile(recordingPath, recording.Bytes(), 0o644))
}

// fillFirstSlice gives a reason to grow. It returns a function that undoes it.
func (s story) fillFirstSlice(name, dir string) (empty func()) {
	if name == "lustre" {
		s.C1.Script("cd " + dir + "; lfs setstripe -c 1 -i 0 filler; for ((at = 0; ; at += 8)); do fallocate -o ${at}M -l 8M filler || break; done; " +
			"dd if=/dev/zero bs=1M count=64 >>filler oflag=direct || true")
		status := "lctl get_param -n osp." + s.v.Label + "-OST0000-osc-MDT0000.prealloc_status"
		s.S1.Script("for i in $(seq 60); do [ $(" + status + ") = 0 ] || exit 0; sleep 1; done; exit 1")
		return func() {
			s.C1.Script("rm " + dir + "/filler")
			s.S1.Script("until [ $(" + status + ") = 0 ]; do sleep 1; done")
		}
	}
	filler := fmt.Sprintf("%s/volumes/%s/slice-0/filler", s.S1.StateDir(), s.v.ID)
	s.S1.Script(fmt.Sprintf("fallocate -l $(($(stat -f -c '%%a * %%S' %s) - (8 << 20))) %s; sleep 15", filepath.Dir(filler), filler))
	return func() { s.S1.Script("rm " + filler) }
}

// dirty leaves a page that no close has delivered.
func (s story) dirty(path string) []byte {
	f, err := os.Create(path)
	Must(s.t, err, f.Truncate(4096))
	memory, err := unix.Mmap(int(f.Fd()), 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED)
	Must(s.t, err, f.Close())
	memory[0] = 1
	return memory
}

func (s story) expect(h *Host, script, want string) {
	s.t.Helper()
	if got := strings.Join(strings.Fields(h.Script(script)), " "); got != want {
		s.t.Errorf("%s gave %q, want %q", script, got, want)
	}
}

func (s story) lustreAtWork(dir string) {
	Eventually(s.t, "the new OST", func() bool { size, _ := Room(s.t, dir); return size >= s.v.Capacity })
	as := fmt.Sprintf("cd %s; setpriv --reuid %d --regid %d --clear-groups bash -ec ", dir, Owner.UID, Owner.GID)
	s.expect(s.C1, as+`'mkdir d{1..8}; lfs getdirstripe -m d? | sort -u'`, "0 1")
	s.expect(s.C1, as+`'echo >small; lfs getstripe small | grep -c l_ost_idx'`, "1")
	s.expect(s.C1, as+`'dd if=/dev/zero of=large bs=1M seek=100 count=1 status=none; lfs getstripe -I3 large | grep -c l_ost_idx'`, "3")
	s.lustreLayouts(dir)

	s.refuses(s.S2, Call{Method: Destroy, Volume: Unregistering(s.v)}, "the MGS must be running")
	twin := s.Plan(s.S2)
	twin.Label = s.v.Label
	s.refuses(s.S2, Call{Method: Create, Volume: twin}, "already knows another target of this name")
	s.Do(Destroy, twin)
	twin.Manager = nil // the name stays the first volume's
	s.Release(twin)
}

func (s story) lustreAfterwards() {
	s.refuses(s.C1, s.mountCall(s.v, "late"), "the MGS does not know this buffer")
	s.C1.Unmount("late")
	Must(s.t, s.S1.Do(Call{Method: Destroy, Volume: Unregistering(s.v)}))
	s.refuses(s.S1, Call{Method: Serve, Volume: s.v}, "no longer holds this target")
	s.Do(Destroy, s.v)
	s.Release(s.v)

	network := backend.Network{Rails: []model.Rail{{Interface: "eth0", Address: s.S2.Address}}, LNet: "tcp"}
	Must(s.t, s.S2.Do(Call{Method: Examine, Network: &network}))
	network.LNet, network.Routes = "tcp1", []backend.Route{{Network: "o2ib7", Gateway: "10.9.0.254@tcp"}}
	s.refuses(s.S2, Call{Method: Examine, Network: &network}, "LNet lacks the NID 10.9.0.2@tcp1")
	unmade := s.Plan(s.S2)
	s.refuses(s.S2, Call{Method: Serve, Volume: unmade, Network: &network}, "lnetctl net add --net tcp1 --if eth0")
	network.Apply = true
	for range 2 {
		Must(s.t, s.S2.Do(Call{Method: Serve, Volume: unmade, Network: &network}))
	}
	network.Apply = false
	Must(s.t, s.S2.Do(Call{Method: Examine, Network: &network}))
	network.Apply, network.LNet = true, "o2ib"
	s.refuses(s.S2, Call{Method: Serve, Volume: unmade, Network: &network}, "give LNet the NID 10.9.0.2@o2ib")
	s.S2.Script("lnetctl route del --net o2ib7 --gateway 10.9.0.254@tcp; lnetctl net del --net tcp1")
	s.Do(Destroy, unmade)
	s.Release(unmade)
}

func (s story) beegfsAtWork(dir string) {
	tool := fmt.Sprintf("beegfs-ctl --cfgFile=%s/volumes/%s/tool ", s.S1.StateDir(), s.v.ID)
	Eventually(s.t, "the emptied target to be used", func() bool {
		s.C1.Script("rm -f " + dir + "/wide; touch " + dir + "/wide")
		return strings.Contains(s.S1.Script(tool+"--getentryinfo --unmounted /global/wide"), "actual: 3")
	})
	s.expect(s.S1, tool+"--getentryinfo --unmounted /global/wide | grep -oE 'Chunksize.*|actual.*'", "Chunksize: 1M actual: 3")
	s.expect(s.C1, "find "+s.C1.StateDir()+" -name secret", "")

	stranger := s.v
	stranger.Secret = "another"
	call := s.mountCall(stranger, "stranger")
	call.Limit = 20 * time.Second
	s.refuses(s.C1, call, "metadata server does not answer")
	s.expect(s.C1, "ls "+s.C1.Dir, "job state")
}

func (s story) beegfsAfterwards() {
	call := s.mountCall(s.v, "late")
	call.Limit = 15 * time.Second
	s.refuses(s.C1, call, "metadata server does not answer")
}
