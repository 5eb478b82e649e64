package main

import (
	"context"
	"fmt"
	"strings"
)

// smallFilesSuite copies small files between a node's memory and a MooseFS buffer.
func smallFilesSuite(ctx context.Context, s settings) ([]result, error) {
	tools, err := copyTools("dacctl", 8) // a network file system rewards more ranks than cores
	if err != nil {
		return nil, err
	}
	return inLab(ctx, s, nil, func(l *lab) (all []result, _ error) {
		j := l.job("#DW jobdw capacity=64GiB")
		j.do("setup", "data_in", "pre_run")
		const local = "/tmp/small"
		l.run("alice", "c1", `for d in $(seq 50); do mkdir -p small/$d; head -c 390100 /dev/urandom | split -b 3901 - small/$d/; done; cp -r small `+local)
		l.run("alice", "c2", "cp -r small "+local)
		for _, way := range []struct{ name, from, to string }{{"into-moosefs", local, j.buffer()}, {"out-of-moosefs", j.buffer() + "/small", "/tmp"}} {
			var trials []trial
			for i, tool := range tools {
				trials = append(trials, trial{tool.name, func(round int) (float64, error) {
					to := fmt.Sprintf("%s/copy-%d-%d", way.to, round, i)
					from := way.from
					if from != local { // a tree of its own, which this client has never seen
						from += fmt.Sprintf("-%d-%d", round, i)
						l.run("alice", "c2", "dacctl copy "+local+" "+from+"; sleep 1.1")
					}
					seconds := l.seconds("alice", "c1", fmt.Sprintf("%s %s/. %s && sync -f %[3]s", strings.Join(tool.args, " "), from, to))
					if round == 0 {
						l.run("alice", "c1", "diff -r "+local+" "+to)
					}
					return seconds, l.err
				}})
			}
			results, err := race(way.name, "s", s.labRuns, 2, trials...) // the slowest take a minute each
			if err != nil {
				return all, err
			}
			results[0].atLeast(1.5, leastRatio(results[1:]), overFastest(tools, fastestOther))
			all = append(all, results...)
		}
		return all, nil
	})
}
