package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
)

// jobsInSample steadies a figure of some milliseconds.
const jobsInSample = 20

// callsSuite times the nine calls that Slurm makes for a job, beside nine starts of dacctl that ask nothing.
func callsSuite(ctx context.Context, s settings) ([]result, error) {
	dir := filepath.Join(s.to, "standalone")
	daemon := exec.Command(filepath.Join(filepath.Dir(s.dacctl), "dacd"), "--standalone", dir)
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	defer func() {
		_ = daemon.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = daemon.Wait()                          // a failure has shown in the calls
	}()
	script, nodes := filepath.Join(s.to, "job.sh"), filepath.Join(s.to, "nodes")
	dacctl := func(arguments string) error {
		cmd := exec.CommandContext(ctx, s.dacctl, strings.Fields(arguments)...)
		cmd.Env = []string{api.SocketVariable + "=" + filepath.Join(dir, api.SocketName)}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("dacctl %s: %w: %s", arguments, err, output)
		}
		return nil
	}
	err := errors.Join(
		os.WriteFile(script, []byte("#!/bin/sh\n#DW jobdw capacity=1GiB access_mode=striped type=scratch\n"), 0o600),
		os.WriteFile(nodes, []byte("n1\n"), 0o600),
		wait.Retry(ctx, time.Minute, func() error { return dacctl("pools") }))
	if err != nil {
		return nil, err
	}
	token := 0
	timeJobs := func(spell func(call string) string) func(int) (float64, error) {
		return func(int) (float64, error) {
			started := time.Now()
			for range jobsInSample {
				token++
				job := fmt.Sprintf(" --token %d --job %s", token, script)
				for _, call := range []string{
					"job_process --job " + script,
					fmt.Sprintf("setup%s --caller SLURM --user %d --groupid %d --capacity default:1GiB", job, os.Geteuid(), os.Getegid()),
					"data_in" + job, fmt.Sprint("real_size --token ", token), "paths" + job + " --pathfile " + filepath.Join(s.to, "paths"),
					"pre_run" + job + " --nodehostnamefile " + nodes, "post_run" + job, "data_out" + job, "teardown" + job,
				} {
					if err := dacctl(spell(call)); err != nil {
						return 0, err
					}
				}
			}
			return time.Since(started).Seconds() * 1000 / jobsInSample, nil
		}
	}
	calls := timeJobs(func(call string) string { return "--function " + call })
	trials := []trial{{"dacctl --function", calls}, {"dacctl version", timeJobs(func(string) string { return "version" })}}
	if os.Geteuid() == 0 {
		trials = append(trials, trial{"beside a user's flood", func(round int) (float64, error) {
			stop, err := flood(ctx, dir)
			if err != nil {
				return 0, err
			}
			defer stop()
			return calls(round)
		}})
	}
	results, err := compare("nine-calls", "ms", s.runs, trials...)
	if err == nil {
		results[0].atMost(3, results[0].Median/results[1].Median, "time over that of dacctl version")
	}
	return results, err
}
