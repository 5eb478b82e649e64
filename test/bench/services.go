package main

import (
	"cmp"
	"context"
	"fmt"
)

// servicesSuite times checkpoints and the cache, with every host's link to central storage limited.
func servicesSuite(ctx context.Context, s settings) ([]result, error) {
	return inLab(ctx, s, []string{"--central-rate", fmt.Sprint(centralMegabits, "mbit")}, func(l *lab) (all []result, _ error) {
		for _, measure := range []func(*lab, settings) ([]result, error){timeCheckpoints, timeCache} {
			results, err := measure(l, s)
			all = append(all, results...)
			if err != nil {
				return all, err
			}
		}
		return all, nil
	})
}

func timeCheckpoints(l *lab, s settings) ([]result, error) {
	j := l.job("#DW jobdw capacity=16GiB", "#DW checkpoint source=$DW_JOB_STRIPED/ckpt destination=/central/alice/ckpt keep=1")
	j.do("setup", "data_in", "pre_run")
	defer j.do("post_run", "data_out", "teardown")
	l.run("alice", "c1", "head -c 128M /dev/urandom >/tmp/state")
	const write = "dd if=/tmp/state bs=1M conv=fsync of="
	results, err := compare("checkpoint", "s", s.labRuns,
		trial{"to central storage", func(int) (float64, error) { return l.seconds("alice", "c1", write+"direct"), l.err }},
		trial{"to the buffer, and commit", func(round int) (float64, error) {
			entry := fmt.Sprint(j.buffer(), "/ckpt/", round)
			seconds := l.seconds("alice", "c1", write+entry+" && dacctl checkpoint commit "+entry)
			l.run("alice", "c1", fmt.Sprintf("timeout 120 sh -c 'until [ -e ckpt/%d ]; do sleep 0.2; done'", round))
			return seconds, l.err
		}})
	if err == nil {
		results[1].atMost(0.2, results[1].Ratio, "the job's wait, over that for central storage")
	}
	return results, err
}

func timeCache(l *lab, s settings) ([]result, error) {
	const makeFiles = "; for i in 1 2 3 4; do head -c 128M /dev/urandom >$i; done"
	cached, plain := l.job("#DW jobdw type=cache pfs=/central/alice/set capacity=16GiB"), l.job("#DW jobdw capacity=16GiB")
	l.run("alice", "ctl", "mkdir set; cd set"+makeFiles)
	for _, j := range []job{cached, plain} {
		j.do("setup", "data_in", "pre_run")
	}
	cache := "/mnt/dac/" + cached.token + "_job_cache"
	l.run("alice", "c2", "cd "+plain.buffer()+makeFiles)
	l.run("alice", "c2", "cd "+cache+"; cksum 1 & cksum 2 & cksum 3 & cksum 4; wait")
	read := func(dir string) func(int) (float64, error) {
		return func(int) (float64, error) {
			// Both must come from the servers, and not from this node's memory.
			l.run("root", "c1", "find /mnt/dac/*_job/ -type f -exec dd if={} iflag=nocache count=0 status=none ';'")
			rate, err := fioRate(l.run("alice", "c1", "cd "+dir+
				"; fio --name=pass --readonly --rw=read --bs=1M --filename=1:2:3:4 --file_service_type=sequential --output-format=json"))
			return rate / 1e6, cmp.Or(l.err, err)
		}
	}
	results, err := compare("second-pass", "MB/s", s.runs, trial{"the buffer", read(plain.buffer())}, trial{"the cache", read(cache)})
	if err == nil {
		results[1].atLeast(0.85, results[1].Ratio, "speed over the buffer's")
	}
	return results, err
}
