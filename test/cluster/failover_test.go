package cluster_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/tool/lab"
	"dataaccelerator/test/rig"
)

var controllers = []string{"ctl", "ctl2", "ctl3"}

func TestThreeControllers(t *testing.T) {
	need.Program(t, lab.Etcd.Name, lab.Etcd.DebianPackage)
	c := newClusterFirst(t, "--controllers", "3", "--compute", "1", "--drive-size", "4GiB")
	// This job writes through all that follows.
	id := c.submit("alice", "steady", smallest+"\n#DW stage_out type=file source=$DW_JOB_STRIPED/count destination=/central/alice/count\n"+
		"i=0; until [ -e steady.go ]; do i=$((i + 1)); echo $i | dd of=$DW_JOB_STRIPED/count oflag=append conv=notrunc,fsync status=none; echo $i >steady.at; sleep 0.2; done\n")
	c.Await("alice", "ctl", "test -s steady.at")
	c.alone("the leader loses its power", theLeaderCrashes)
	c.alone("the leader freezes, and wakes deposed", theLeaderFreezes)
	c.alone("partitions", partitions)
	c.alone("etcd is away for a minute", etcdIsAway)
	c.StopDaemon("ctl", "slurmctld", "TERM")
	c.StartDaemon("ctl", "slurmctld")
	c.Run("alice", "ctl", "touch steady.go")
	c.finish("alice", "steady", id)
	c.Run("alice", "ctl", "seq $(<steady.at) | cmp - count")
	c.wantNothingLeft("s1", "s2", "c1")
	c.Await("root", "ctl", "dacctl fsck")
}

// leader waits until every host follows one.
func (c cluster) leader() string {
	c.t.Helper()
	var list api.HostsResponse
	text := c.Await("root", "ctl", `dacctl nodes --json >/tmp/nodes; ! grep -q '"connected": *false' /tmp/nodes && cat /tmp/nodes`)
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		c.t.Fatal(err)
	}
	return list.Hosts[slices.IndexFunc(list.Hosts, func(h api.HostStatus) bool { return h.Leader })].Name
}

// distantLeader returns a leader other than ctl, where Slurm runs.
func (c cluster) distantLeader() string {
	if c.leader() == "ctl" {
		c.StopDaemon("ctl", "dacd", "TERM")
		c.Await("root", "ctl2", "dacctl pools")
		c.StartDaemon("ctl", "dacd")
	}
	return c.leader()
}

// jobAcross starts a job, has something happen, and requires the job's result.
func (c cluster) jobAcross(event func(job)) {
	name := strings.NewReplacer("/", "-", ",", "").Replace(c.t.Name())
	j := c.job("bob", "c1", smallest, stageOut+name)
	j.begin()
	j.on("c1", "echo "+j.token+" >$B/result")
	event(j)
	j.end()
	c.equal(c.Run("bob", "ctl", "cat "+name+"/result"), j.token)
}

func theLeaderCrashes(c cluster) {
	old := c.distantLeader()
	c.jobAcross(func(job) { c.Crash(old) })
	c.Start(old)
	if now := c.leader(); now == old {
		c.t.Errorf("%s leads again", now)
	}
}

func theLeaderFreezes(c cluster) {
	old := c.distantLeader()
	c.Run("alice", "ctl", "dacctl create first 512MiB")
	c.Run("root", old, "kill -STOP $(</run/dacd.pid)")
	c.Await("alice", "ctl", "dacctl destroy first")
	c.Run("alice", "ctl", "head -c 1M /dev/urandom >second; dacctl create second 512MiB; dacctl stage wait --buffer second $(dacctl stage in --buffer second second f)")
	c.Run("root", old, "kill -CONT $(</run/dacd.pid)")
	c.Await("root", old, "grep 'no longer leading' /var/log/dacd.log")
	c.Await("alice", old, "dacctl ls >/tmp/ls; grep second /tmp/ls; ! grep first /tmp/ls")
	c.Run("alice", old, "dacctl stage wait --buffer second $(dacctl stage out --buffer second f second.back); cmp second second.back; dacctl destroy second")
}

func partitions(c cluster) {
	heal := c.Isolate(c.distantLeader())
	c.jobAcross(func(job) {})
	heal()
	c.leader()
	c.jobAcross(func(j job) {
		heal := c.Isolate("s1")
		saving := rig.Start(c.t, c.Shell("slurm", "ctl", j.command("data_out")))
		c.Await("root", "ctl", "dacctl nodes | grep -E '^s1 .*offline'")
		heal()
		saving.Expect(0)
	})
}

func etcdIsAway(c cluster) {
	c.jobAcross(func(j job) {
		for _, host := range controllers {
			c.StopDaemon(host, "etcd", "KILL")
		}
		back := time.After(time.Minute)
		saving := rig.Start(c.t, c.Shell("slurm", "ctl", j.command("data_out")))
		c.Await("root", "ctl", "dacctl ls 2>&1 | grep 'does not answer'")
		c.Run("slurm", "ctl", "dacctl --function show_sessions | grep "+j.token)
		c.Await("alice", "ctl", "test $(<steady.at) -gt "+c.Await("alice", "ctl", "grep . steady.at"))
		<-back
		for _, host := range controllers {
			c.StartDaemon(host, "etcd")
		}
		saving.Expect(0)
	})
}
