package cluster_test

import (
	"strings"

	"dataaccelerator/internal/model"
)

// aServerLosesPower has a buffer in each state that a power cut can find. Whether a write
// is really lost depends on the moment, so what is checked is that no good copy is touched.
func aServerLosesPower(c cluster) {
	const wide = "#DW jobdw capacity=2GiB"
	c.Run("alice", "ctl", "mkdir cut; for f in result records copied; do echo good >cut/$f; done; dacctl create written 2GiB")
	running := c.job("alice", "c1", wide, "#DW stage_out type=directory source=$B/out destination=$C/cut",
		"#DW checkpoint source=$B/ckpt destination=$C/cut/ckpt keep=1", "#DW journal source=$B/logs destination=$C/cut/logs interval=1s")
	staged := c.job("alice", "c1", wide, "#DW stage_in type=file source=$C/data destination=$B/data")
	writer := c.job("alice", "c1", "#DW persistentdw name=written")
	running.begin()
	writer.begin()
	staged.do("setup", "data_in")
	running.on("c1", "mkdir $B/out $B/ckpt/1; echo good >$B/ckpt/1/state; touch $B/ckpt/1/COMPLETE; echo good >$B/logs/log")
	c.Await("alice", "ctl", "grep good cut/ckpt/1/state && grep good cut/logs/log")
	running.on("c1", "echo newer >$B/out/result; echo newer >$B/copied")
	writer.on("c1", "echo newer >${P}_written/global/records")
	c.Run("root", "s1", "sync -f /var/lib/dac/moosefs/volumes/*/slice-*")
	c.Run("root", "s2", "sync -f /var/lib/dac/moosefs/volumes/*/slice-*")
	c.Crash("s2")
	c.Start("s2")
	c.leader()

	c.Await("alice", "ctl", "dacctl show "+staged.token+" | grep 's2 restarted'")
	c.refused("slurm", "ctl", staged.command("pre_run"), "start the job again")
	staged.do("teardown")

	c.Await("alice", "ctl", "dacctl show "+running.token+" | grep 'until the data is accepted'")
	running.on("c1", "mkdir $B/ckpt/2; echo newer >$B/ckpt/2/state; touch $B/ckpt/2/COMPLETE; echo newer >>$B/logs/log")
	c.refused("alice", "ctl", "dacctl stage out --verify --buffer "+running.token+" copied cut/copied; dacctl stage wait --buffer "+running.token, "s2 restarted")
	running.do("teardown")
	if s := c.show(running.token); s.Phase != model.Held || !strings.Contains(s.PossibleLoss, "s2 restarted") {
		c.t.Errorf("it is %s: %s", s.Phase, s.Reason)
	}
	c.refused("alice", "ctl", "dacctl retry "+running.token, "dacctl accept")

	writer.end()
	c.refused("alice", "ctl", "dacctl stage out --buffer written records cut/new; dacctl stage wait --buffer written", "dacctl accept written@")
	reader := c.job("alice", "c1", "#DW persistentdw name=written", "#DW stage_out type=file source=$DW_PERSISTENT_STRIPED_written/records destination=$C/cut/records")
	reader.begin()
	c.refused("slurm", "ctl", reader.command("data_out"), "written may be incomplete")
	reader.do("teardown")
	c.Run("alice", "ctl", "dacctl show written | grep 's2 restarted'")
	c.refused("root", "ctl", "dacctl fsck", "dacctl accept written@")
	c.refused("bob", "ctl", "dacctl accept written", "no buffer")
	const copies = "cd cut; cat result copied records logs/log ckpt/*/state | xargs"
	c.equal(c.Run("alice", "ctl", copies), "good good good good good")

	c.Run("alice", "ctl", "dacctl accept written; dacctl retry "+reader.token+"; dacctl accept "+running.token)
	c.equal(c.Run("alice", "ctl", copies), "newer newer newer good newer newer")
	c.Run("root", "ctl", "dacctl fsck; dacctl audit written | grep accept")
	c.Run("alice", "ctl", "dacctl destroy written")
}
