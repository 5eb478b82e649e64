package main

import "fmt"

const (
	checkpointCount, checkpointMiB, computeSeconds = 5, 256, 4
	sharedMiB                                      = 512
)

// withNoise puts the same random bytes in /tmp/noise on the nodes that write. Zeros would be saved as holes.
func (l *jobLab) withNoise(mib int, trials func() ([]result, error)) ([]result, error) {
	l.run("alice", "ctl", fmt.Sprintf("head -c %dM /dev/urandom >noise", mib))
	defer l.run("alice", "ctl", "rm noise")
	for _, node := range []string{"c1", "c2"} {
		l.run("alice", node, "cp noise /tmp")
		defer l.run("alice", node, "rm /tmp/noise")
	}
	return trials()
}

// writingTrial has a job write under $DATA. Afterwards a file of that name on central storage must hold the noise.
func (l *jobLab) writingTrial(w way, nodes, work, file string) trial {
	return trial{w.name, func(int) (float64, error) {
		seconds, _ := l.submit(w, "", "--nodelist="+nodes, 1, work+"\necho done")
		progress("  %s: %.1f s", w.name, seconds)
		l.run("alice", "ctl", "cmp noise written/"+file+"; rm -r written")
		return seconds, l.err
	}}
}

var toCentral = way{fromCentral.name, `IN=/tmp DATA=/central/alice/written OUT=/central/alice/results; mkdir $DATA`}

// inBuffer has a line save $DATA.
func inBuffer(name, line string) way {
	return way{name, `#DW jobdw capacity=2GiB
#DW ` + line + ` source=$DW_JOB_STRIPED/data destination=/central/alice/written
#DW stage_out type=directory source=$DW_JOB_STRIPED/out destination=/central/alice/results
IN=/tmp DATA=$DW_JOB_STRIPED/data OUT=$DW_JOB_STRIPED/out; mkdir -p $DATA $OUT`}
}

// checkpoints has a job compute and write a checkpoint in turns, and compute once more. It keeps two of them.
func (l *jobLab) checkpoints() ([]result, error) {
	work := fmt.Sprintf(`cd $DATA; for step in {1..%d}; do
		sleep %d; mkdir step-$step; dd if=/tmp/noise of=step-$step/state bs=1M conv=fsync status=none
		touch step-$step/COMPLETE; rm -rf step-$((step - 2))
	done; sleep %[2]d`, checkpointCount, computeSeconds)
	last := fmt.Sprintf("step-%d/state", checkpointCount)
	return l.withNoise(checkpointMiB, func() ([]result, error) {
		return compare("checkpoints", "s", l.labRuns,
			l.writingTrial(toCentral, "c1", work, last), l.writingTrial(inBuffer("#DW checkpoint", "checkpoint"), "c1", work, last))
	})
}

// sharedFile has two nodes write their halves of one file, and then read each other's.
func (l *jobLab) sharedFile() ([]result, error) {
	work := fmt.Sprintf(`cd $DATA; touch shared
		srun sh -c 'at=$((SLURM_PROCID * %[1]d)); dd if=/tmp/noise of=shared bs=1M count=%[1]d skip=$at seek=$at conv=notrunc,fsync status=none'
		srun sh -c 'cmp -i $(((1 - SLURM_PROCID) * %[1]d))M -n %[1]dM shared /tmp/noise'`, sharedMiB/2)
	return l.withNoise(sharedMiB, func() ([]result, error) {
		return compare("shared-file", "s", l.labRuns, l.writingTrial(toCentral, "c1,c2", work, "shared"),
			l.writingTrial(inBuffer("stage_out", "stage_out type=directory"), "c1,c2", work, "shared"))
	})
}
