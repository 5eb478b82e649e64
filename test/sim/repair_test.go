package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/model"

	"golang.org/x/sync/errgroup"
)

const small = "#DW jobdw capacity=1GiB"

func (r *Room) drives(t *testing.T) []api.DriveStatus {
	t.Helper()
	list, err := api.ListDrives.Call(t.Context(), r.Client, api.Empty{})
	must(t, err)
	return list.Drives
}

func (r *Room) pool(t *testing.T) model.Pool {
	t.Helper()
	view, err := api.GetView.Call(t.Context(), r.Client, api.Empty{})
	must(t, err)
	return view.Pools[0]
}

func (r *Room) unclean(t *testing.T) string {
	t.Helper()
	list, err := api.ListHosts.Call(t.Context(), r.Client, api.Empty{})
	must(t, err)
	var flagged []string
	for _, h := range list.Hosts {
		if len(h.Unclean) > 0 {
			flagged = append(flagged, fmt.Sprint(h.Name, h.Unclean))
		}
	}
	return strings.Join(flagged, " ")
}

func (r *Room) awaitUnclean(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() error {
		if got := r.unclean(t); got != want {
			return fmt.Errorf("unclean: %q, want %q", got, want)
		}
		return nil
	})
}

func TestFsckSweepsANodeThatFailedToUnmount(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 3})
	j := r.job("1", small)
	j.Nodes = Names("c", 3)
	must(t, j.Do(t.Context(), Calls[:3]...))
	r.Hardware.Stick("c2", true)
	must(t, j.Do(t.Context(), "post_run"))
	if failures := r.show(t, "1").Steps[model.Detach].Errors; len(failures) != 1 || !strings.Contains(failures["c2"], "busy") {
		t.Errorf("the nodes' failures are %v", failures)
	}
	r.awaitUnclean(t, "c2[1]")
	must(t, j.Do(t.Context(), "data_out", "teardown"), r.job("2", small).Do(t.Context(), Calls...))

	r.Hardware.Stick("c2", false)
	_, err := api.Fsck.Call(t.Context(), r.Client, api.FsckRequest{Repair: true})
	must(t, err)
	r.awaitUnclean(t, "")
	r.expectNoLeaks(t)
}

func TestANodeIsCleanedWhenItReturns(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 1, Adjust: func(s *server.Settings) { s.AbsenceLimit, s.Site.LingerLimit = time.Second, time.Second }})
	j := r.job("1", small)
	must(t, j.Do(t.Context(), Calls[:3]...))
	r.Stop("c1")
	must(t, j.Do(t.Context(), Calls[3:]...))
	r.awaitUnclean(t, "c1[1]")
	must(t, r.StartHost("c1"))
	r.awaitUnclean(t, "")
	r.expectNoLeaks(t)
}

func TestADriveThatFailsInSetupIsQuarantined(t *testing.T) {
	r := start(t, Spec{Servers: 2, Drives: 2, Nodes: 1})
	whole, bad := r.pool(t).Total, r.drives(t)[2].ID
	r.Hardware.Break(bad)
	j := r.job("1", "#DW jobdw capacity=1TiB")
	must(t, j.Do(t.Context(), Calls[:3]...))
	if s := r.show(t, "1"); len(s.Drives) != 3 || slices.Contains(s.Drives, bad) {
		t.Errorf("it lies on %v, and %s has failed", s.Drives, bad)
	}
	must(t, r.Restart(""), r.AwaitHosts())
	if d, p := r.drives(t)[2], r.pool(t); d.State != "quarantined" || p.Total != whole/4*3 || p.Free != p.Total-model.TiB {
		t.Errorf("the drive is %s, and %s of %s is free", d.State, p.Free, p.Total)
	}
	must(t, j.Do(t.Context(), Calls[3:]...))
	r.expectNoLeaks(t)
}

func TestDrivesThatLeaveOrWarnShrinkThePool(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 4, Nodes: 1})
	whole := r.pool(t).Total
	r.Hardware.Alter("s1", func(all []model.Device) []model.Device {
		all[1].Warning = "it is short of spare blocks"
		return all[1:]
	})
	drives := r.drives(t)
	must(t, r.job("1", "#DW jobdw capacity=1TiB").Do(t.Context(), "setup"))
	if total := r.pool(t).Total; drives[0].State != "missing" || drives[1].State != "failing" || total != whole/2 {
		t.Errorf("drives are %s and %s, and the pool has %s of %s", drives[0].State, drives[1].State, total, whole)
	}
	if used := r.show(t, "1").Drives; len(used) != 2 || slices.Contains(used, drives[0].ID) || slices.Contains(used, drives[1].ID) {
		t.Errorf("the buffer lies on %v", used)
	}
}

func TestStatusAnswersAmong750Jobs(t *testing.T) {
	const count = 750
	r := start(t, Spec{Servers: 24, Drives: 12, Nodes: 1})
	all := func(calls ...string) {
		var jobs errgroup.Group
		for i := range count {
			jobs.Go(func() error { return r.job(fmt.Sprint(i+1), small).Do(t.Context(), calls...) })
		}
		must(t, jobs.Wait())
	}
	all(Calls[:3]...)
	if list, err := api.List.Call(t.Context(), r.Client, api.ListRequest{}); err != nil || len(list.Buffers) != count {
		t.Errorf("%d buffers are listed: %v", len(list.Buffers), err)
	}
	all(Calls[3:]...)
	r.expectNoLeaks(t)
}
