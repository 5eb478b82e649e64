package main

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"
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

//go:embed moosefs.sh
var byHand string

// setupSuite times Slurm's setup call beside a script that starts the same daemons on spare drives.
func setupSuite(ctx context.Context, s settings) ([]result, error) {
	flags := []string{"--servers", "1", "--compute", "1", "--drives", "12", "--spare-drives", "12"}
	return inLab(ctx, s, flags, func(l *lab) (all []result, _ error) {
		l.write("root", "s1", "/tmp/moosefs.sh", byHand)
		// MooseFS works in ticks of a second, so each sample starts at another point within one.
		offset := func(round int) {
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + time.Duration(round)*time.Second/time.Duration(s.runs))))
		}
		for _, drives := range []int{1, 12} {
			results, err := compare(fmt.Sprint("setup-", drives), "s", s.runs,
				trial{"dacctl --function setup", func(round int) (float64, error) {
					j := l.job(fmt.Sprintf("#DW jobdw capacity=%dGiB optimization_strategy=interference", 12*drives+5*(drives-1)))
					offset(round)
					seconds := j.do("setup")
					if got := l.run("root", "ctl", "dacctl show "+j.token+" | awk '/^Drives/ {print NF - 1}'"); l.err == nil && got != fmt.Sprint(drives) {
						return 0, fmt.Errorf("the buffer has %s drives", got)
					}
					j.do("teardown")
					return seconds, l.err
				}},
				trial{"shell script", func(round int) (float64, error) {
					offset(round)
					seconds := l.seconds("root", "s1", fmt.Sprint("bash /tmp/moosefs.sh start ", drives))
					l.run("root", "s1", "bash /tmp/moosefs.sh stop")
					return seconds, l.err
				}})
			if err != nil {
				return all, err
			}
			results[0].atMost(1.15, results[0].Median/results[1].Median, "time over the script's")
			if len(all) > 0 {
				results[0].atMost(2, results[0].Median/all[0].Median, "time over that of one drive")
			}
			all = append(all, results...)
		}
		return all, nil
	})
}
