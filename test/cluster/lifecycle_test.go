package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

const (
	smallest = "#DW jobdw capacity=512MiB"
	stageOut = "#DW stage_out type=directory source=$B destination=$C/"
)

func TestLifeCycle(t *testing.T) {
	c := newClusterAlone(t, "--compute", "4", "--config",
		configFile(t, "[[pool]]\nname = 'default'\nbackend = 'moosefs'\ngrain = '512MiB'\nuser_limit = '16GiB'\n"))
	c.together(map[string]func(cluster){
		"four nodes write one file":          fourNodesWriteOneFile,
		"pre_run fails on one node of three": preRunFailsOnOneNode,
		"a buffer fills":                     aBufferFills,
		"two jobs share a persistent buffer": twoJobsShareAPersistentBuffer,
		"a hurried teardown of a busy mount": aHurriedTeardown,
	})
	c.alone("a user's limit", aUsersLimit)
	c.alone("twenty jobs", twentyJobs)
	c.alone("every dacd restarts", everyDaemonRestarts)
	c.wantNothingLeft("s1", "s2", "c1", "c2", "c3", "c4")
}

func fourNodesWriteOneFile(c cluster) {
	j := c.job("alice", "c1 c2 c3 c4", "#DW jobdw capacity=1GiB", stageOut+"four")
	j.begin()
	j.on("c1", "head -c 4000012 /dev/urandom >parts; touch $B/parts")
	var writers []*rig.Process
	for i := range 4 {
		writers = append(writers, rig.Start(c.t, c.Shell("alice", fmt.Sprint("c", i+1),
			j.script(fmt.Sprintf("dd if=parts of=$B/parts bs=1000003 count=1 skip=%d seek=%[1]d conv=notrunc", i)))))
	}
	for _, w := range writers {
		w.Expect(0)
	}
	j.end()
	c.Run("alice", "ctl", "cmp parts four/parts")
}

func preRunFailsOnOneNode(c cluster) {
	j := c.job("alice", "c1 c2 c3", smallest+" access_mode=striped,private")
	j.do("setup", "data_in")
	obstacle := "/mnt/dac/" + j.token + "_job_private"
	c.Run("root", "c2", "mkdir -p "+obstacle)
	c.refused("slurm", "ctl", j.command("pre_run"), "on c2")
	if errors := c.show(j.token).Steps[model.Attach].Errors; len(errors) != 1 {
		c.t.Errorf("the nodes' results are %v", errors)
	}
	j.on("c1", "touch $B/mounted")
	j.do("teardown --hurry")
	for _, node := range []string{"c1", "c2", "c3"} {
		c.Run("root", node, "! { cat /proc/mounts /proc/swaps; ls -a /mnt/dac; } | grep "+j.token+"_job")
	}
}

func aBufferFills(c cluster) {
	neighbour := c.job("alice", "c1", smallest)
	j := c.job("bob", "c1", "#DW jobdw capacity=2GiB", "#DW stage_out type=file source=$B/result destination=$C/result")
	neighbour.begin()
	j.begin()
	j.on("c1", "echo kept >$B/result")
	c.refused("bob", "c1", j.script("dd if=/dev/zero of=$B/large bs=1M count=3072 conv=fsync"), "No space left")
	j.on("c1", "test $(stat -c %s $B/large) -ge $((1900 << 20))")
	neighbour.on("c1", "dd if=/dev/zero of=$B/small bs=1M count=8 conv=fsync")
	j.end()
	neighbour.end()
	c.equal(c.Run("bob", "ctl", "cat result"), "kept")
}

func twoJobsShareAPersistentBuffer(c cluster) {
	c.Run("alice", "ctl", "dacctl create both 512MiB")
	const attach = "#DW persistentdw name=both"
	early, late := c.job("alice", "c1 c2", attach), c.job("alice", "c2", attach)
	early.begin()
	late.begin()
	early.on("c2", "echo early >${P}_both/global/a")
	early.end()
	c.refused("alice", "ctl", "dacctl destroy both", "job "+late.token)
	c.refused("bob", "ctl", "dacctl destroy both", "no buffer named")
	c.refused("bob", "ctl", "dacctl create both 512MiB", "another user")
	c.equal(late.on("c2", "echo late >${P}_both/global/b; cat ${P}_both/global/*"), "early\nlate")

	// A guest's mount acts as the owner, so nobody else may reach it, and a reader stages nothing in.
	c.Run("alice", "ctl", "dacctl share both --user bob")
	guest := c.job("bob", "c3", attach, "#DW stage_out type=file source=$DW_PERSISTENT_STRIPED_both/a destination=$C/borrowed")
	guest.begin()
	c.refused("slurm", "c3", guest.script("cat ${P}_both/global/a"), "Permission denied")
	guest.end()
	c.equal(c.Run("bob", "ctl", "cat borrowed"), "early")
	writer := c.job("bob", "c3", attach, "#DW stage_in type=file source=$C/borrowed destination=$DW_PERSISTENT_STRIPED_both/c")
	c.refused("slurm", "ctl", writer.command("setup"), "read-only")
	c.Run("alice", "ctl", "dacctl share both --user bob --revoke")
	c.refused("slurm", "ctl", c.job("bob", "c3", attach).command("setup"), "another user")

	late.end()
	c.Run("alice", "ctl", "dacctl destroy both")
}

func aHurriedTeardown(c cluster) {
	j := c.job("bob", "c4", smallest, stageOut+"hurried")
	j.begin()
	writer := rig.Start(c.t, c.Shell("bob", "c4", j.script("cd $B; echo started; while date >>log; do sleep 0.1; done")))
	writer.AwaitOutput("started")
	j.do("teardown --hurry")
	writer.Expect(0)
	if status := c.show(j.token); status.Phase != model.Released || len(status.Dropped) != 1 {
		c.t.Errorf("%s, having dropped %q", status.Phase, status.Dropped)
	}
	c.Run("bob", "ctl", "test ! -e hurried")
}

func aUsersLimit(c cluster) {
	c.Await("alice", "ctl", `! dacctl ls --json | grep '"phase"'`) // those that are being erased still count
	c.refused("slurm", "ctl", c.job("alice", "c1", "#DW jobdw capacity=17GiB").command("setup"), "16GiB")
	first, second := c.job("alice", "c1", "#DW jobdw capacity=16GiB"), c.job("alice", "c1", smallest)
	first.do("setup")
	second.do("setup")
	if status := c.show(second.token); status.Phase != model.Queued || !strings.Contains(status.Reason, "gives one user") {
		c.t.Errorf("%s: %s", status.Phase, status.Reason)
	}
	c.refused("alice", "ctl", "dacctl grow "+first.token+" +1GiB", "gives one user")
	c.refused("alice", "ctl", "dacctl create more 1GiB", "gives one user")
	c.Run("bob", "ctl", "dacctl create others 512MiB; dacctl destroy others")
	first.do("teardown")
	second.do("data_in", "teardown")
}

func twentyJobs(c cluster) {
	c.Run("alice", "ctl", "mkdir twenty; echo input >twenty/input")
	const atOnce = 5
	cases := map[string]func(cluster){}
	for lane := range atOnce {
		cases[fmt.Sprint(lane)] = func(c cluster) {
			for round := range 20 / atOnce {
				name := fmt.Sprintf("twenty/%d-%d", lane, round)
				j := c.job("alice", "c1 c2", smallest, "#DW stage_in type=file source=$C/twenty/input destination=$B/input", stageOut+name)
				j.begin()
				j.on("c2", "cp $B/input $B/output")
				j.end()
			}
		}
	}
	c.together(cases)
	c.equal(c.Run("alice", "ctl", "cat twenty/*/output | grep -c input"), "20")
}

func everyDaemonRestarts(c cluster) {
	j := c.job("alice", "c1", "#DW jobdw capacity=1GiB", stageOut+"restart")
	j.begin()
	writer := rig.Start(c.t, c.Shell("alice", "c1", j.script(
		"exec 3>$B/log; echo started; until [ -e restart.go ]; do echo line >&3; sync $B/log; sleep 0.1; done; echo end >&3")))
	writer.AwaitOutput("started")
	servers := func() string {
		return c.Run("root", "s1", "pgrep '^mfs(master|chunk)'") + c.Run("root", "s2", "pgrep '^mfs(master|chunk)'")
	}
	before, hosts := servers(), []string{"ctl", "s1", "s2", "c1"}
	for _, host := range hosts {
		c.StopDaemon(host, "dacd", "KILL")
	}
	j.on("c1", "echo unaided >$B/alone; sync $B/alone")
	for _, host := range hosts {
		c.StartDaemon(host, "dacd")
	}
	c.Await("root", "ctl", `dacctl nodes --json >/tmp/nodes; ! grep '"connected": *false' /tmp/nodes`)
	c.equal(servers(), before)

	c.Run("alice", "ctl", "touch restart.go")
	writer.Expect(0)

	// The new daemons supervise what the old ones started.
	for _, server := range []string{"s1", "s2"} {
		c.Run("root", server, "kill -KILL $(pgrep '^mfschunk')")
	}
	c.equal(c.Await("alice", "c1", j.script("dd if=$B/alone iflag=direct status=none")), "unaided")
	j.end()
	c.equal(c.Run("alice", "ctl", "tail -n 1 restart/log"), "end")
}
