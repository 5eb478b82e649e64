package cluster_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// aBufferRunsOutOfRoom writes little, since most of its slice is taken beforehand.
func aBufferRunsOutOfRoom(c cluster) {
	j := c.job("alice", "c1", smallest)
	j.begin()
	c.Run("root", c.show(j.token).Servers[0], "fallocate -l 500M /var/lib/dac/moosefs/volumes/"+c.identity(j.token)+"/slice-0/taken")
	j.on("c1", "for i in $(seq 10); do head -c 12M /dev/zero >$B/scratch; rm $B/scratch; sleep 0.5; done")
	j.end()
	report := c.Run("alice", "ctl", "dacctl show "+j.token)
	for _, want := range []string{"(100%)", "in deleted files", "ran out of room", "ask for capacity=1GiB or more"} {
		if !strings.Contains(report, want) {
			c.t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
}

// smallFilesAreLost has a server lose its power with chunks that it never flushed.
func smallFilesAreLost(c cluster) {
	const files = 300
	j := c.job("alice", "c1", "#DW jobdw capacity=2GiB", stageOut+"small")
	j.begin()
	var plan api.PlanResponse
	if err := json.Unmarshal([]byte(c.Run("root", "ctl", "dacctl plan --json "+j.token)), &plan); err != nil {
		c.t.Fatal(err)
	}
	// The first slice's server has the names, and stays up.
	victim := map[string]string{"s1": "s2", "s2": "s1"}[plan.Slices[0].Host]
	write := func(from, to int) {
		j.on("c1", fmt.Sprintf("for i in $(seq %d %d); do echo $i >$B/file$i; done", from, to))
	}
	write(1, files/2)
	c.Run("root", victim, "sync -f /var/lib/dac/moosefs/volumes/*/slice-*; kill -STOP $(</run/dacd.pid)")
	write(files/2+1, files)
	c.Crash(victim)
	c.Start(victim)
	c.leader()

	j.do("teardown")
	s := c.show(j.token)
	transfer := s.Steps[model.StageOut].Transfer
	saved := strings.Fields(c.Run("alice", "ctl", `cd small; for f in *; do test file$(<$f) = $f; echo $f; done`))
	c.t.Logf("the stage-out took %.0f s, and saved %d of %d files", transfer.Seconds, len(saved), files)
	if s.Phase != model.Held || len(transfer.Failures) == 0 || len(saved) < files/2 || len(saved)+int(transfer.FailureCount) != files {
		c.t.Fatalf("it is %s, with %d files saved, and %+v", s.Phase, len(saved), transfer)
	}
	for _, failure := range transfer.Failures {
		if slices.ContainsFunc(saved, func(name string) bool { return strings.HasSuffix(failure.Path, "/"+name) }) || !strings.Contains(failure.Path, "/file") {
			c.t.Errorf("%+v is no lost file", failure)
		}
	}
	c.Run("alice", "ctl", "dacctl show "+j.token+" | grep '/file[0-9]'; dacctl discard "+j.token)
}

func aFlushFails(c cluster) {
	j := c.job("alice", "c1", smallest, stageOut+"unflushed")
	j.begin()
	server := c.show(j.token).Servers[0]
	c.Run("root", server, "xfs_io -x -c shutdown /var/lib/dac/moosefs/volumes/"+c.identity(j.token)+"/slice-0")
	c.Await("alice", "ctl", "dacctl show "+j.token+" | grep 'a drive of "+server+" failed'")
	j.do("teardown --hurry")
}
