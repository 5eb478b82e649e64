package main

import (
	"context"
	"os/exec"
	"slices"
	"time"
)

// recoverySuite times a pre_run, which needs the leader, the servers and the nodes, across the loss of one of them.
func recoverySuite(ctx context.Context, s settings) ([]result, error) {
	return inLab(ctx, s, []string{"--controllers", "3"}, func(l *lab) ([]result, error) {
		// strike returns the moment from which time counts.
		across := func(name string, strike func() (from time.Time, repair func())) trial {
			return trial{name, func(int) (float64, error) {
				j := l.job("#DW jobdw capacity=4GiB")
				j.do("setup", "data_in")
				from, repair := strike()
				j.do("pre_run")
				j.run("alice", "c1", "dd if=/dev/zero of="+j.buffer()+"/file bs=4K count=1 conv=fsync")
				seconds := time.Since(from).Seconds()
				repair()
				j.do("teardown --hurry")
				return seconds, l.err
			}}
		}
		restart := func(host func() string) func() (time.Time, func()) {
			return func() (time.Time, func()) {
				name := host()
				l.run("root", name, "touch /run/dacd.hold; kill -KILL $(</run/dacd.pid); sleep 1")
				from := time.Now()
				l.run("root", name, "rm /run/dacd.hold")
				return from, func() {}
			}
		}
		results, err := compare("recovery", "s", s.runs,
			across("no fault", func() (time.Time, func()) { return time.Now(), func() {} }),
			across("controller's restart", restart(l.leader)),
			across("server's restart", restart(func() string { return "s1" })),
			across("node's restart", restart(func() string { return "c1" })),
			across("leader's power cut", func() (time.Time, func()) {
				for l.leader() == "ctl" { // Slurm runs there
					l.run("root", "ctl", "touch /run/dacd.hold; kill $(</run/dacd.pid); sleep 2; rm /run/dacd.hold")
				}
				leader, from := l.leader(), time.Now()
				l.daclab("crash", leader)
				return from, func() { l.daclab("start", leader); l.leader() }
			}))
		if err != nil {
			return nil, err
		}
		for i, limit := range []float64{5, 5, 5, 15} {
			r := &results[i+1]
			r.atMost(limit, slices.Max(r.Samples), "slowest seconds from the "+r.Tool+" to a job's first write")
		}
		return results, nil
	})
}

func (l *lab) daclab(args ...string) {
	l.output(exec.CommandContext(l.ctx, l.program, append([]string{"--dir", l.dir}, args...)...))
}

// leader waits until every host follows one.
func (l *lab) leader() string {
	return l.run("root", "ctl", `for _ in $(seq 300); do
		if dacctl nodes >/tmp/hosts 2>&1 && ! grep -q offline /tmp/hosts; then exec awk '/leader/ {print $1}' /tmp/hosts; fi; sleep 0.2
	done; cat /tmp/hosts; false`)
}
