package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// createSuite times the making of buffers in a pool that keeps spares, as pools do by default.
func createSuite(ctx context.Context, s settings) (all []result, err error) {
	if s.wants("create") {
		all, err = inLab(ctx, s, []string{"--servers", "1", "--compute", "1", "--drives", "4", "--spare-drives", "4"}, s.createOne)
	}
	if err != nil || !s.wants("twenty") {
		return all, err
	}
	more, err := inLab(ctx, s, nil, func(with *lab) ([]result, error) {
		return inLab(ctx, s, []string{"--spares", "0"}, func(without *lab) ([]result, error) { return s.createTwenty(with, without) })
	})
	return append(all, more...), err
}

// createOne asks for another size each time, so that the spare must be stretched.
func (s settings) createOne(l *lab) ([]result, error) {
	const versions = 100
	l.write("root", "s1", "/tmp/moosefs.sh", byHand)
	idle := func(round int) {
		l.awaitIdle()
		s.awaitOffset(round)
	}
	results, err := compare("create", "s", s.runs,
		trial{"dacctl create", func(round int) (float64, error) {
			idle(round)
			seconds := l.seconds("alice", "ctl", fmt.Sprintf("dacctl create one %dGiB", 32+4*(round%8)))
			if got := l.run("alice", "ctl", "dacctl show one | awk '/^Drives/ {print NF - 1}'"); l.err == nil && got != "4" {
				return 0, fmt.Errorf("the buffer has %s drives", got)
			}
			l.run("alice", "ctl", "dacctl destroy one")
			return seconds, l.err
		}},
		trial{"dacctl version", func(round int) (float64, error) {
			idle(round)
			return l.seconds("alice", "ctl", fmt.Sprintf("for _ in {1..%d}; do dacctl version; done", versions)) / versions, l.err
		}},
		trial{"shell script", func(round int) (float64, error) {
			idle(round)
			seconds := l.seconds("root", "s1", "bash /tmp/moosefs.sh start 4")
			l.run("root", "s1", "bash /tmp/moosefs.sh stop")
			return seconds, l.err
		}})
	if err == nil {
		results[0].atMost(100, 1/results[1].Ratio, "time over that of dacctl version")
		results[0].atMost(0.2, 1/results[2].Ratio, "time over the script's")
	}
	return results, err
}

// createTwenty makes the setup calls of twenty jobs at once, and takes the mean of their times, and the longest.
func (s settings) createTwenty(with, without *lab) ([]result, error) {
	const jobs = 20
	longest := []result{{Tool: "no spares"}, {Tool: "spares"}}
	setups := func(index int, l *lab) trial {
		return trial{longest[index].Tool, func(round int) (mean float64, _ error) {
			var all []job
			script := "TIMEFORMAT=%R\n"
			for range jobs {
				all = append(all, l.job("#DW jobdw capacity=512MiB"))
				script += "{ time " + all[len(all)-1].call("setup") + " >/dev/null; } &\n"
			}
			with.awaitIdle()
			s.awaitOffset(round)
			var times []float64
			for line := range strings.FieldsSeq(l.run("slurm", "ctl", script+"wait")) {
				seconds, err := strconv.ParseFloat(line, 64)
				if err != nil {
					return 0, fmt.Errorf("a setup said %q", line)
				}
				times = append(times, seconds)
				mean += seconds / jobs
			}
			if ready := l.run("root", "ctl", "dacctl ls | grep -c ' ready '"); l.err != nil || ready != fmt.Sprint(jobs) {
				return 0, fmt.Errorf("%s buffers are ready", ready)
			}
			for _, j := range all {
				j.do("teardown")
			}
			l.awaitErased()
			longest[index].Samples = append(longest[index].Samples, slices.Max(times))
			longest[index].Workload, longest[index].Unit = "twenty-longest", "s"
			return mean, l.err
		}}
	}
	results, err := compare("twenty", "s", s.runs, setups(0, without), setups(1, with))
	if err != nil {
		return nil, err
	}
	results[1].atMost(1, results[1].Ratio, "mean time over that without spares")
	longest[1].atMost(1, summarise(longest)[1].Ratio, "longest time over that without spares")
	return append(results, longest...), nil
}
