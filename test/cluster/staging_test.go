package cluster_test

import (
	"os"
	"path/filepath"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestStagingOnAllServers(t *testing.T) {
	need.Program(t, "setfacl", "acl")
	settings := filepath.Join(t.TempDir(), "dacd.toml")
	if err := os.WriteFile(settings, []byte("[controller]\ncentral_bandwidth = '30MB/s'\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, "--servers", "3", "--drives", "1", "--compute", "1", "--config", settings)
	c.Run("alice", "ctl", `mkdir -p in/a; head -c 140M /dev/urandom >in/large
		head -c $((150 * 300001)) /dev/urandom | split -b 300001 - in/a/; cp -al in/a in/b`)
	j := c.job("alice", "c1", "#DW jobdw capacity=6GiB",
		"#DW stage_in type=directory source=$C/in destination=$B/data",
		"#DW stage_out type=directory source=$B/data destination=$C/out verify=yes")
	j.begin()
	in := c.show(j.token).Steps[model.StageIn].Transfer
	if len(in.Helpers) != 2 || in.Verified {
		t.Errorf("the stage-in was %+v", in)
	}
	// However slow the machine, a limit can only make a copy last longer.
	if rate := float64(in.Bytes) / in.Seconds; rate > 30e6*1.2 {
		t.Errorf("the stage-in moved %.0f bytes a second", rate)
	}

	j.do("post_run")
	out := rig.Start(t, c.Shell("slurm", "ctl", j.command("data_out")))
	var victim string
	rig.Eventually(t, "a helper has done some of the stage-out", func() bool {
		if step := c.show(j.token).Steps[model.StageOut]; step != nil && step.Transfer != nil {
			for victim = range step.Transfer.Helpers {
				return true
			}
		}
		return false
	})
	c.StopDaemon(victim, "dacd", "KILL")
	out.Expect(0)
	if step := c.show(j.token).Steps[model.StageOut]; step.Attempt != 1 || !step.Transfer.Verified {
		t.Errorf("the stage-out was %+v: %+v", step, step.Transfer)
	}
	c.equal(c.Run("alice", "ctl", "diff -r in out; find out -type f -links 2 | wc -l"), "300")
	c.Run("alice", "ctl", "test $(stat -c %Y in/large) = $(stat -c %Y out/large)")
	c.StartDaemon(victim, "dacd")
	j.do("teardown")
	roundTrip(c)
	c.wantNothingLeft("s1", "s2", "s3", "c1")
}

// roundTrip has a real mount point, whole-second stamps and MooseFS's own ACLs.
func roundTrip(c cluster) {
	c.Run("alice", "ctl", "mkdir case; cd case; printf old | tee edited both disguised listed >mesh; chmod 600 listed; setfacl -m u:1:r listed")
	j := c.job("alice", "c1", "#DW jobdw capacity=2GiB",
		"#DW stage_in type=directory source=$C/case destination=$B/case",
		"#DW stage_out type=directory source=$B/case destination=$C/case")
	j.begin()
	j.on("c1", `cd $B/case; t=$(stat -c %y disguised); printf job | tee disguised >both; touch -d "$t" disguised; touch edited
		cp -p listed copied; mkdir d; setfacl -d -m u:1:r d; printf far >../far; ln -s $B/far far; ln -s $PWD/disguised near; ln -sr /central/alice/case/mesh climbs`)
	c.Run("alice", "ctl", "printf edit | tee case/edited >case/both")
	j.end()
	c.equal(c.Run("alice", "ctl", "cd case; cat edited both both.conflict-"+j.token+" disguised far near climbs"), "editeditjobjobfarjobold")
	c.equal(c.Run("alice", "ctl", "getfacl -cnd case/d | grep -c user:1:r--"), "1")
	c.equal(c.Run("alice", "ctl", "getfacl -cn case/copied | xargs"), "user::rw- user:1:r-- group::--- mask::r-- other::---")
}
