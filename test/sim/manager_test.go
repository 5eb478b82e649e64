package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend/lustre"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

const mgs = "lustre-mgs"

func likeLustre(managerDrive string) func(*server.Settings) {
	return func(s *server.Settings) {
		s.Pools[0].Cost = lustre.Cost(512*model.MiB, 2)
		s.Managers = map[string]state.Manager{backendName: {ManagerKind: *lustre.Descriptor.Manager, Drive: managerDrive}}
	}
}

func (r *Room) plan(t *testing.T, name string) api.PlanResponse {
	t.Helper()
	plan, err := api.Plan.Call(t.Context(), r.Client, api.Named{Name: name})
	must(t, err)
	return plan
}

func (r *Room) awaitPhase(t *testing.T, name string, phase model.Phase, reason string) {
	t.Helper()
	eventually(t, func() error {
		s, err := api.Show.Call(t.Context(), r.Client, api.Named{Name: name})
		if err == nil && (s.Phase != phase || !strings.Contains(s.Reason, reason)) {
			err = fmt.Errorf("%s is %s (%s), and should be %s (%s)", name, s.Phase, s.Reason, phase, reason)
		}
		return err
	})
}

func TestTheManagerOutlivesBuffersAndForgetsThem(t *testing.T) {
	r := start(t, Spec{Servers: 2, Drives: 2, Nodes: 1, Adjust: likeLustre("s2:/dev/nvme1n1")})
	j := r.job("1", "#DW jobdw capacity=1TiB")
	must(t, j.Do(t.Context(), Calls[:3]...))
	manager := r.show(t, mgs)
	if !slices.Equal(manager.Servers, []string{"s2"}) || slices.Contains(r.show(t, "1").Drives, manager.Drives[0]) {
		t.Errorf("the MGS has %v on %v, and the job %v", manager.Drives, manager.Servers, r.show(t, "1").Drives)
	}
	if _, err := api.DestroyPersistent.Call(t.Context(), r.Client, api.Named{Name: mgs}); err == nil || !strings.Contains(err.Error(), "needed by the buffers 1") {
		t.Errorf("destroying an MGS in use gave %v", err)
	}
	r.Stop("")
	must(t, r.StartController(), j.Do(t.Context(), Calls[3:]...))
	r.awaitPhase(t, "1", model.Released, "")
	view, err := api.GetView.Call(t.Context(), r.Client, api.Empty{})
	if left := r.Hardware.Leftovers(); err != nil || len(left) != 1 || len(view.Sessions) > 0 || view.Pools[0].Free != view.Pools[0].Total {
		t.Errorf("beside the MGS's partition: %q, %+v, %v", left, view, err)
	}

	r.Stop("s2")
	must(t, r.job("2", "#DW jobdw capacity=1GiB").Do(t.Context(), "setup"))
	r.awaitPhase(t, "2", model.Queued, "waiting for s2")
	must(t, r.StartHost("s2"))
	r.awaitPhase(t, "2", model.Ready, "")
	if now := r.show(t, mgs); now.UniqueName != manager.UniqueName {
		t.Errorf("the MGS %s was replaced by %s", manager.UniqueName, now.UniqueName)
	}
}

// Sites that come from data-acc have whole drives as the grain, and a small disk for the MGS.
func TestTheManagersDriveMayBeSmallerThanAGrain(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 1, Adjust: func(s *server.Settings) {
		likeLustre("s1:/dev/sdb")(s)
		s.Pools[0].Grain, s.Pools[0].Cost = 1400*model.GiB, lustre.Cost(20*model.GiB, 24)
	}})
	r.Hardware.Alter("s1", func(devices []model.Device) []model.Device {
		small := devices[0]
		small.ID, small.Path, small.Size, small.Length = "", "/dev/sdb", 2*model.GiB, 2*model.GiB-2*model.MiB
		return append(devices, small)
	})
	drive, err := api.Adopt.Call(t.Context(), r.Client, api.AdoptRequest{Host: "s1", Path: "/dev/sdb"})
	must(t, err, r.job("1", "#DW jobdw capacity=1GiB").Do(t.Context(), "setup"))
	r.awaitPhase(t, "1", model.Ready, "")
	if s := r.plan(t, mgs).Slices; len(s) != 1 || s[0].Drive != drive.ID || s[0].Length > drive.Length {
		t.Errorf("the MGS has %+v, and its drive is %+v", s, drive)
	}
}

func TestMetadataTargetsFollowTheCapAndTheHint(t *testing.T) {
	r := start(t, Spec{Servers: 2, Drives: 2, Nodes: 1, Adjust: likeLustre("")})
	for i, c := range []struct {
		keys     string
		capacity model.Size
		mdts     int
	}{{"capacity=64GiB", 64 * model.GiB, 2}, {"capacity=64GiB inodes=600k", 64 * model.GiB, 3}, {"capacity=1GiB inodes=1M", 80 * model.GiB, 4}} {
		token := fmt.Sprint(i + 1)
		must(t, r.job(token, "#DW jobdw "+c.keys).Do(t.Context(), "setup", "data_in"))
		mdts := slices.DeleteFunc(r.plan(t, token).Slices, func(s api.PlannedSlice) bool { return s.Meta == 0 })
		if s := r.show(t, token); s.Capacity != c.capacity || len(mdts) != c.mdts || len(s.UnusedHints) > 0 {
			t.Errorf("%s gave %s with %d MDTs, and left %v unused", c.keys, s.Capacity, len(mdts), s.UnusedHints)
		}
	}
	err := r.job("9", "#DW jobdw capacity=1GiB inodes=900G").Do(t.Context(), "setup")
	if err == nil || !strings.Contains(err.Error(), "line 2: inodes=900000000000 needs") {
		t.Errorf("too many inodes gave %v", err)
	}
}
