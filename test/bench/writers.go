package main

import (
	"fmt"
	"slices"
)

const (
	checkpointCount, checkpointMiB, computeSeconds = 5, 256, 4
	sharedMiB                                      = 512
)

// writingTrial has a job write to $DATA, and then requires that check, run on central storage, prints what the job did.
func (l *jobLab) writingTrial(w way, flags, work, check string) trial {
	return trial{w.name, func(int) (float64, error) {
		seconds, printed := l.submit(w, "", flags, 1, work)
		progress("  %s: %.1f s", w.name, seconds)
		saved := l.run("alice", "ctl", "cd written; "+check+"; cd; rm -r written")
		if l.err == nil && !slices.Equal(printed, []string{saved}) {
			return 0, fmt.Errorf("the job wrote %q, and central storage has %q", printed, saved)
		}
		return seconds, l.err
	}}
}

var toCentral = way{fromCentral.name, `IN=/tmp DATA=/central/alice/written OUT=/central/alice/results; mkdir $DATA`}

// inBuffer has a line save $DATA. The job's result is staged out after that, so the time ends when both are saved.
func inBuffer(name, line string) way {
	return way{name, `#DW jobdw capacity=2GiB
#DW ` + line + ` source=$DW_JOB_STRIPED/data destination=/central/alice/written
#DW stage_out type=directory source=$DW_JOB_STRIPED/out destination=/central/alice/results
IN=/tmp DATA=$DW_JOB_STRIPED/data OUT=$DW_JOB_STRIPED/out; mkdir -p $DATA $OUT`}
}

// checkpoints has a job compute and write a checkpoint in turns, and compute once more. It keeps two of them.
func (l *jobLab) checkpoints() ([]result, error) {
	size := fmt.Sprintf("stat -c %%s step-%d/state", checkpointCount)
	work := fmt.Sprintf(`cd $DATA; for step in {1..%d}; do
		sleep %d; mkdir step-$step; dd if=/dev/zero of=step-$step/state bs=1M count=%d conv=fsync status=none
		touch step-$step/COMPLETE; rm -rf step-$((step - 2))
	done; sleep %[2]d; %[4]s`, checkpointCount, computeSeconds, checkpointMiB, size)
	return compare("checkpoints", "s", l.labRuns,
		l.writingTrial(toCentral, "", work, size), l.writingTrial(inBuffer("#DW checkpoint", "checkpoint"), "", work, size))
}

// sharedFile has two nodes write their halves of one file, and then read each other's.
func (l *jobLab) sharedFile() ([]result, error) {
	const size = "stat -c %s shared"
	work := fmt.Sprintf(`cd $DATA; touch shared
		srun sh -c 'dd if=/dev/zero of=shared bs=1M count=%[1]d seek=$((SLURM_PROCID * %[1]d)) conv=notrunc,fsync status=none'
		srun sh -c 'dd if=shared bs=1M count=%[1]d skip=$(((1 - SLURM_PROCID) * %[1]d)) status=none | cmp -n %[1]dM - /dev/zero'
		%s`, sharedMiB/2, size)
	return compare("shared-file", "s", l.labRuns,
		l.writingTrial(toCentral, "--nodes=2", work, size), l.writingTrial(inBuffer("stage_out", "stage_out type=directory"), "--nodes=2", work, size))
}
