// Package cluster_test runs jobs on MooseFS across the hosts of a lab.
package cluster_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type cluster struct {
	*rig.Lab
	t *testing.T
}

// go test's -parallel does not bound the labs, since it leaves out a test that waits for its subtests.
// With all of them up on two cores, a command of a few seconds can use up rig.Patience.
var (
	runningLabs  = make(chan struct{}, 3)
	runningCases = make(chan struct{}, 5)
)

// takeTurn waits for one of the places, and keeps it through the clean-ups that the test adds later.
func takeTurn(t *testing.T, places chan struct{}) {
	places <- struct{}{}
	t.Cleanup(func() { <-places })
}

func newCluster(t *testing.T, flags ...string) cluster {
	t.Parallel()
	takeTurn(t, runningLabs)
	return cluster{rig.StartLab(t, flags...), t}
}

// newClusterFirst is for the longest test, which would otherwise keep the run waiting for it at the end.
func newClusterFirst(t *testing.T, flags ...string) cluster {
	takeTurn(t, runningLabs)
	t.Parallel()
	return cluster{rig.StartLab(t, flags...), t}
}

// newClusterAlone is for tests that move gigabytes, which beside the other labs would pass their patience.
func newClusterAlone(t *testing.T, flags ...string) cluster {
	return cluster{rig.StartLab(t, flags...), t}
}

// together runs the cases side by side, and returns when all have ended.
// They do not call t.Parallel, because tests that wait for a lab may hold all of its places.
func (c cluster) together(cases map[string]func(cluster)) {
	var running sync.WaitGroup
	for name, run := range cases {
		running.Go(func() {
			c.alone(name, func(c cluster) {
				takeTurn(c.t, runningCases)
				run(c)
			})
		})
	}
	running.Wait()
}

func (c cluster) alone(name string, run func(cluster)) {
	c.t.Run(name, func(t *testing.T) { run(cluster{c.For(t), t}) })
}

func (c cluster) show(name string) (s api.Status) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.Run("root", "ctl", "dacctl show --json "+name)), &s); err != nil {
		c.t.Fatal(err)
	}
	return s
}

// identity is the part of a buffer's full name that hosts use in paths.
func (c cluster) identity(name string) string {
	_, id, _ := strings.Cut(c.show(name).UniqueName, "@")
	return id
}

func (c cluster) refused(user, host, script, because string) {
	c.t.Helper()
	if output, err := c.Try(user, host, script); err == nil || !strings.Contains(output, because) {
		c.t.Fatalf("%s@%s: %s: want a failure with %q, got %v:\n%s", user, host, script, because, err, output)
	}
}

func (c cluster) equal(got, want string) {
	c.t.Helper()
	if got != want {
		c.t.Fatalf("got %q, want %q", got, want)
	}
}

// used returns the space that Slurm is told is taken.
func (c cluster) used() model.Size {
	c.t.Helper()
	var answer struct {
		Pools []struct{ Granularity, Quantity, Free model.Size }
	}
	if err := json.Unmarshal([]byte(c.Run("slurm", "ctl", "dacctl --function pools")), &answer); err != nil {
		c.t.Fatal(err)
	}
	pool := answer.Pools[0]
	return (pool.Quantity - pool.Free) * pool.Granularity
}

func (c cluster) wantNothingLeft(hosts ...string) {
	c.t.Helper()
	if c.t.Failed() {
		return // a case that stopped half-way has left its buffers
	}
	c.Await("root", "ctl", `! dacctl ls --json | grep '"phase"'`)
	if used := c.used(); used != 0 {
		c.t.Errorf("%s is still used", used)
	}
	for _, host := range hosts {
		c.Await("root", host, "! { "+rig.Footprint+"\n} | grep .")
	}
}

var lastToken atomic.Int64

// A job makes the calls that slurmctld makes, for tests that need each moment under their control.
type job struct {
	cluster
	user, token, dir string
}

// job writes a script's directives, in which $B and $C stand for the buffer and the user's central directory.
func (c cluster) job(user string, nodes string, directives ...string) job {
	c.t.Helper()
	j := job{cluster: c, user: user, token: fmt.Sprint(9000 + lastToken.Add(1))}
	j.dir = "/tmp/job." + j.token
	c.Run("slurm", "ctl", fmt.Sprintf("mkdir %s; printf '%%s\\n' %s >%[1]s/nodes", j.dir, nodes))
	text := strings.NewReplacer("$B", "$DW_JOB_STRIPED", "$C", "/central/"+user).Replace(strings.Join(directives, "\n"))
	c.WriteFile("slurm", "ctl", j.dir+"/script", "#!/bin/sh\n"+text+"\ntrue\n")
	return j
}

func (j job) command(function string) string {
	command := fmt.Sprintf("dacctl --function %s --token %s --job %s/script", function, j.token, j.dir)
	switch function {
	case "setup":
		command += fmt.Sprintf(" --caller SLURM --user $(id -u %s) --groupid $(id -g %[1]s) --capacity default:0", j.user)
	case "pre_run":
		command += " --nodehostnamefile " + j.dir + "/nodes"
	}
	return command
}

func (j job) do(functions ...string) {
	j.t.Helper()
	for _, function := range functions {
		j.Run("slurm", "ctl", j.command(function))
		if strings.HasPrefix(function, "teardown") { // Slurm's does not wait for the erase
			if _, err := api.Teardown.Call(j.t.Context(), j.Client("ctl"), api.TeardownRequest{Token: j.token}); err != nil {
				j.t.Fatal(err)
			}
		}
	}
}

func (j job) begin() { j.t.Helper(); j.do("setup", "data_in", "pre_run") }
func (j job) end()   { j.t.Helper(); j.do("post_run", "data_out", "teardown") }

// script starts a script for a node, with $B as the job's buffer and $P as the prefix of its persistent ones.
func (j job) script(commands string) string {
	return fmt.Sprintf("B=/mnt/dac/%s_job/global P=/mnt/dac/%[1]s_persistent; %s", j.token, commands)
}

func (j job) on(node, commands string) string {
	j.t.Helper()
	return j.Run(j.user, node, j.script(commands))
}
