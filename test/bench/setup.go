package main

import (
	"context"
	_ "embed"
	"fmt"
	"time"
)

//go:embed moosefs.sh
var byHand string

// setupSuite times Slurm's setup call, in a pool without spares, beside a script that starts the same daemons on drives of its own.
func setupSuite(ctx context.Context, s settings) ([]result, error) {
	flags := []string{"--servers", "1", "--compute", "1", "--drives", "12", "--spare-drives", "12", "--spares", "0"}
	return inLab(ctx, s, flags, func(l *lab) (all []result, _ error) {
		l.write("root", "s1", "/tmp/moosefs.sh", byHand)
		for _, drives := range []int{1, 12} {
			results, err := compare(fmt.Sprint("setup-", drives), "s", s.runs,
				trial{"dacctl --function setup", func(round int) (float64, error) {
					j := l.job(fmt.Sprintf("#DW jobdw capacity=%dGiB optimization_strategy=interference", 12*drives+5*(drives-1)))
					s.awaitOffset(round)
					seconds := j.do("setup")
					if got := l.run("root", "ctl", "dacctl show "+j.token+" | awk '/^Drives/ {print NF - 1}'"); l.err == nil && got != fmt.Sprint(drives) {
						return 0, fmt.Errorf("the buffer has %s drives", got)
					}
					j.do("teardown")
					l.awaitErased()
					return seconds, l.err
				}},
				trial{"shell script", func(round int) (float64, error) {
					s.awaitOffset(round)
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

// awaitOffset has each round start at another point within a second, since MooseFS works in ticks of one.
func (s settings) awaitOffset(round int) {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + time.Duration(round)*time.Second/time.Duration(s.runs))))
}
