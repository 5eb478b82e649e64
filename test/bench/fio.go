package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// linkMegabits is a rate at which two cores can fill four servers' links.
const linkMegabits = 200

// fioRate returns the bytes a second of fio's one group of jobs.
func fioRate(output string) (float64, error) {
	var report struct {
		Jobs []struct {
			Read, Write struct {
				Rate float64 `json:"bw_bytes"`
			}
		}
	}
	if err := json.Unmarshal([]byte(output[max(strings.Index(output, "{"), 0):]), &report); err != nil || len(report.Jobs) != 1 {
		return 0, fmt.Errorf("fio printed %q", output)
	}
	return report.Jobs[0].Read.Rate + report.Jobs[0].Write.Rate, nil
}

// fioSuite writes and reads a buffer from a Slurm job, with the servers' links as the limit.
func fioSuite(ctx context.Context, s settings) ([]result, error) {
	all, err := acrossServers(ctx, s, "--link-rate", linkMegabits, 0, func(l *lab, servers int) ([]result, error) {
		return l.fio(s.runs, servers, 128)
	})
	// Here each server has two drives, and each file four chunks.
	const workload, servers, rate = "fio-spread", 2, 2 * linkMegabits
	if err != nil || !s.wants(workload) {
		return all, err
	}
	flags := []string{"--servers", fmt.Sprint(servers), "--compute", fmt.Sprint(servers), "--link-rate", fmt.Sprint(rate, "mbit")}
	more, err := inLab(ctx, s, flags, func(l *lab) ([]result, error) {
		return l.besideLinks(workload, servers, rate, 0, func() ([]result, error) { return l.fio(s.runs, servers, 256) })
	})
	return append(all, more...), err
}

// fio has four streams for each server, and each stream a file of its own.
func (l *lab) fio(runs, servers, fileMiB int) ([]result, error) {
	rates := map[string][]float64{}
	for round := range runs {
		progress("fio, %d servers: round %d of %d", servers, round+1, runs)
		// A direct write may still lie in the client's own memory, so the time includes an fsync.
		l.write("alice", "ctl", "fio.sh", fmt.Sprintf(`#!/bin/sh
#DW jobdw capacity=%dGiB
for way in write read; do
	fio --name=stream --directory=$DW_JOB_STRIPED --rw=$way --bs=1M --direct=1 --numjobs=%d --size=%dM \
		--end_fsync=1 --fallocate=none --group_reporting --output-format=json --output=$way.json || exit
done`, 16*servers, 4*servers, fileMiB))
		l.run("alice", "ctl", "rm -f *.json; sbatch --wait fio.sh")
		for _, way := range []string{"write", "read"} {
			rate, err := fioRate(l.run("alice", "ctl", "cat "+way+".json"))
			if l.err != nil || err != nil {
				return nil, cmp.Or(l.err, err)
			}
			rates[way] = append(rates[way], megabits(rate))
		}
	}
	return []result{{Tool: "fio write", Samples: rates["write"]}, {Tool: "fio read", Samples: rates["read"]}}, nil
}
