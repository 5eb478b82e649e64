package standalone_test

import (
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestCreateGrowAndDestroy(t *testing.T) {
	s := newSite(t)
	s.dacctl("create", "genome", "10MiB").Expect(0, "10MiB in pool default")
	s.dacctl("run", s.script("fill.sh", useGenome, "printf kept >"+genome+"/a")).Expect(0)
	s.dacctl("create", "genome", "15MiB").Expect(0, "existed already")
	s.wantUsed(10 * model.MiB)

	s.dacctl("grow", "genome", "30MiB").Expect(0, "has 30MiB")
	s.dacctl("grow", "genome", "30MiB").Expect(0, "has 30MiB")
	s.dacctl("grow", "genome", "+5MiB").Expect(0, "has 35MiB")
	s.dacctl("grow", "genome", "5MiB").Expect(1, "+5MiB")
	s.dacctl("grow", "genome", "+1GiB").Expect(1, "cannot grow")
	s.wantUsed(35 * model.MiB)
	s.dacctl("show", "genome").Expect(0, "Step grow:")
	s.dacctl("run", s.script("read.sh", useGenome, "cat "+genome+"/a")).Expect(0, "kept")

	old := s.show("genome").UniqueName
	s.dacctl("destroy", "genome").Expect(0, "erased")
	s.wantNothingLeft()
	s.dacctl("create", "genome", "1MiB").Expect(0)
	s.dacctl("destroy", old).Expect(0)
	s.wantPhase("genome", model.Ready)
	s.dacctl("destroy", "gnome").Expect(1, "no buffer named")
}

func TestARunningJobsBufferGrows(t *testing.T) {
	s := newSite(t)
	s.dacctl("create", "genome", "1MiB").Expect(0)
	j := s.job(1, 10*model.MiB, useGenome)
	j.begin()
	s.dacctl("grow", "1", "+10MiB").Expect(0)
	s.wantUsed(21 * model.MiB)
	s.dacctl("destroy", "1").Expect(1, "a job's buffer")
	s.dacctl("destroy", "genome").Expect(1, "in use by job 1")
	j.end()
	s.wantUsed(model.MiB)
}

func TestOnlyTheOwnerChangesAPersistentBuffer(t *testing.T) {
	s := newSite(t)
	other := s.as("bin")
	s.dacctl("create", "genome", "1MiB").Expect(0)
	for _, args := range [][]string{
		{"create", "genome", "1MiB"}, {"grow", "genome", "2MiB"}, {"share", "genome", "--user", "bin"}, {"destroy", "genome"},
	} {
		other.dacctl(args...).Expect(1, "genome")
	}
	s.wantUsed(model.MiB)
}

func TestPersistentBuffersExpire(t *testing.T) {
	s := newSite(t)
	s.dacctl("create", "brief", "1MiB", "--expires", "1s").Wait() // on a slow machine it expires while being made
	s.dacctl("run", s.script("job.sh", "#BB create_persistent name=by_run capacity=1MiB expires=7d")).Expect(0, "until")
	// Slurm's DataWarp plugin creates the buffer first, and only then shows the line.
	s.createPersistent("by_slurm", s.user).Expect(0)
	s.job(1, 0, "#BB create_persistent name=by_slurm capacity=1MiB expires=7d").do("setup", "data_in", "teardown")

	for _, name := range []string{"by_run", "by_slurm"} {
		if left := time.Until(s.show(name).Expires); left < 167*time.Hour || left > 168*time.Hour {
			t.Errorf("%s expires in %s", name, left)
		}
	}
	s.dacctl("ls").Expect(0, "expires 2")
	s.awaitPhase("brief", model.Released)
	s.dacctl("show", "brief").Expect(0, "Expires:", "when it expired")
}

func TestListsOfPoolsAndNodes(t *testing.T) {
	s := newSite(t)
	s.dacctl("create", "genome", "24MiB").Expect(0)
	s.dacctl("pools").Expect(0, "BACKEND", "directory", "1000MiB")
	if pools := decode[api.View](t, s.dacctl("pools", "--json").Expect(0)).Pools; len(pools) != 1 || pools[0].Free != 1000*model.MiB {
		t.Errorf("the pools are %+v", pools)
	}

	admin := func(args ...string) *rig.Process { return rig.Start(t, s.daemon.Dacctl(rig.Self(), args...)) }
	host := decode[api.HostsResponse](t, admin("nodes", "--json").Expect(0)).Hosts[0].Name
	admin("nodes", "drain", host).Expect(0)
	admin("nodes").Expect(0, "up,drained")
	admin("nodes", "undrain", host).Expect(0)
	if decode[api.HostsResponse](t, admin("nodes", "--json").Expect(0)).Hosts[0].Drained {
		t.Error("the host stays drained")
	}
	admin("nodes", "remove", "absent").Expect(1, "no host is named")
	admin("drives", "adopt", host, "/absent/a", "/absent/b").Expect(1, "/absent/a is not adopted", "/absent/b is not adopted")
}
