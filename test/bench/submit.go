package main

import (
	"context"
	"fmt"
)

// submissionsInSample steadies a figure of some milliseconds.
const submissionsInSample = 50

// submitSuite times sbatch with the submit filter, beside the same Slurm with no filter at all.
func submitSuite(ctx context.Context, s settings) ([]result, error) {
	return inLab(ctx, s, []string{"--servers", "1", "--compute", "1", "--drives", "1"}, func(l *lab) (all []result, _ error) {
		const jobdw = "#DW jobdw capacity=1GiB"
		l.write("alice", "ctl", "plain.sh", "#!/bin/sh\ntrue")
		l.write("alice", "ctl", "buffer.sh", "#!/bin/sh\n"+jobdw+"\ntrue")
		l.write("alice", "ctl", "writer.sh", "#!/bin/sh\ncat >next.sh <<END\n"+jobdw+"\nEND")
		for _, w := range []struct {
			name, arguments string
			limit           float64
		}{
			{"sbatch-plain", "plain.sh", 1.25},
			{"sbatch-buffer", "buffer.sh", 1.25},
			{"sbatch-successor", "--dependency=afterok:$first plain.sh", 1.25},
			// Only for such a script does the filter start dacctl.
			{"sbatch-mention", "writer.sh", 3},
		} {
			if !s.wants(w.name) {
				continue
			}
			with := func(line string) func(int) (float64, error) {
				return func(int) (float64, error) {
					l.run("root", "ctl", "scancel --user alice; sed -i /^JobSubmitPlugins/d /etc/slurm/slurm.conf; echo "+line+" >>/etc/slurm/slurm.conf; scontrol reconfigure")
					first := l.run("alice", "ctl", "sbatch --parsable --hold buffer.sh")
					seconds := l.seconds("alice", "ctl", fmt.Sprintf("first=%s; for i in {1..%d}; do sbatch --hold %s; done", first, submissionsInSample, w.arguments))
					return seconds * 1000 / submissionsInSample, l.err
				}
			}
			results, err := compare(w.name, "ms", s.runs, trial{"with the filter", with("JobSubmitPlugins=lua")}, trial{"without", with("")})
			if err != nil {
				return nil, err
			}
			results[0].atMost(w.limit, results[0].Median/results[1].Median, "time over that without the filter")
			all = append(all, results...)
		}
		return all, nil
	})
}
