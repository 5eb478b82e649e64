package standalone_test

import (
	"fmt"
	"testing"

	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

const (
	useGenome = "#DW persistentdw name=genome"
	genome    = "$DW_PERSISTENT_STRIPED_genome"
)

func (s site) createPersistent(name string, owner rig.User) *rig.Process {
	return s.function("create_persistent", "-c", "CLI", "-t", name, "-u", fmt.Sprint(owner.UID), "-C", fmt.Sprintf("default:%d", small))
}

// as returns the site as another of the system's users sees it.
func (s site) as(name string) site {
	user := rig.Named(s.t, name)
	return site{home{s.t, user, user.TempDir(s.t)}, s.daemon}
}

func TestJobsShareAPersistentBuffer(t *testing.T) {
	s := newSite(t)
	s.createPersistent("genome", s.user).Expect(0)
	early := s.job(41, 0, useGenome)
	late := s.job(42, 0, useGenome, "#DW stage_out type=directory source="+genome+" destination=$C/out")
	early.begin()
	late.begin()
	early.work("printf one >" + genome + "/early")
	early.end()

	s.function("teardown", "--token", "genome").Expect(1, "42")
	late.work("printf two >" + genome + "/late")
	late.end()
	s.wantFiles("out", files{"early": "one", "late": "two"})
	s.function("teardown", "--token", "genome").Expect(0)
	s.wantNothingLeft()
}

func TestAnothersPersistentBufferIsRefused(t *testing.T) {
	s := newSite(t)
	other := s.as("daemon")
	s.dacctl("run", s.script("fill.sh", "#BB create_persistent name=genome capacity=10MiB", useGenome, "printf secret >"+genome+"/a")).Expect(0)

	other.job(1, 0, useGenome).call("setup").Expect(1, "genome")
	s.createPersistent("genome", other.user).Expect(1, "genome")
	for _, line := range []string{useGenome, "#BB create_persistent name=genome capacity=10MiB", "#BB destroy_persistent name=genome"} {
		other.dacctl("run", other.script("job.sh", line, "touch out")).Expect(1, "genome")
		other.sh("test ! -e out")
	}
	other.dacctl("--function", "teardown", "--token", "genome").Expect(1)

	s.dacctl("run", s.script("read.sh", useGenome, "cat "+genome+"/a")).Expect(0, "secret")
}

func TestAnothersJobBufferIsRefused(t *testing.T) {
	s := newSite(t)
	other := s.as("daemon")
	s.heldJob(small, "secret")
	live := s.job(2, small)
	live.begin()
	live.work("printf secret >$B/a")

	for _, args := range [][]string{
		{"show", "1"}, {"retry", "1"}, {"discard", "1"}, {"rescue", "1", other.path("taken")},
		{"--function", "teardown", "--token", "2", "--hurry"},
		{"--function", "create_persistent", "-t", "planted", "-u", fmt.Sprint(s.user.UID), "-C", "default:1048576"},
	} {
		other.dacctl(args...).Expect(1)
	}
	other.shell("cat $B/a", live.variables...).Expect(1, "Permission denied")
	if seen := other.list("--all"); len(seen) > 0 {
		t.Errorf("another user sees %+v", seen)
	}
	other.wantFiles(".", nil)
	s.wantPhase("1", model.Held)
	live.work("test -s $B/a")
}

func TestCopiesHaveOnlyTheUsersRights(t *testing.T) {
	s := newSite(t)
	other := s.as("daemon")
	other.sh("printf secret >private; chmod 600 private")
	j := s.job(1, small, "#DW stage_in type=file source="+other.path("private")+" destination=$B/a")
	j.do("setup")
	j.call("data_in").Expect(1, "permission denied")
}

func TestTheSlurmUserActsForOthers(t *testing.T) {
	h := newHome(t)
	slurm := rig.Named(t, "daemon")
	s := h.withDaemon("--slurm-user", "daemon")
	rig.Start(t, s.daemon.Dacctl(slurm, "--function", "create_persistent", "-t", "genome", "-u", fmt.Sprint(s.user.UID), "-C", "default:1048576")).Expect(0)
	if owner := s.show("genome").Owner; owner.UID != s.user.UID {
		t.Errorf("the owner is %+v", owner)
	}
}
