package slurm_test

import (
	"fmt"
	"strings"
	"testing"

	"dataaccelerator/internal/model"
)

func TestStageInRunStageOut(t *testing.T) {
	c := newCluster(t)
	c.write(user, "data-in/mesh", "cells\n")
	c.write(user, "data-in/deep/er/T=300K", "warm\n")
	c.write(user, "solver", "#!/bin/sh\ntr a-z A-Z <$1/mesh >$1/result\n")
	c.run(user, "chmod +x solver")
	c.submit(user, "", `#DW jobdw capacity=10GiB access_mode=striped type=scratch
#DW stage_in  type=directory source=/home/user/data-in/ destination=$DW_JOB_STRIPED/data
#DW stage_out type=directory source=$DW_JOB_STRIPED/data destination=/home/user/data-out/
./solver $DW_JOB_STRIPED/data
`).awaitEnd("COMPLETED")
	c.checkFiles("data-out", files{"mesh": "cells\n", "deep/er/T=300K": "warm\n", "result": "CELLS\n"})
	c.checkFiles("data-in", files{"mesh": "cells\n", "deep/er/T=300K": "warm\n"})
}

func TestBufferFromTheCommandLine(t *testing.T) {
	c := newCluster(t)
	const use = `echo scratch >${DW_JOB_STRIPED:?}file && mkdir -p out && cp ${DW_JOB_STRIPED}file out/`
	j := c.submit(user, `--bb "capacity=3GiB access_mode=striped type=scratch"`, use+"sbatch\n")
	c.run(user, `srun --bb "capacity=2GiB" bash -c '`+use+`srun'`)
	j.awaitEnd("COMPLETED")
	c.checkFiles("out", files{"sbatch": "scratch\n", "srun": "scratch\n"})
	if got := j.awaitPhase(model.Released).Capacity; got != 3*model.GiB {
		t.Errorf("the buffer had %s, want 3GiB", got)
	}
}

func TestSymbolsAndPrivateSpace(t *testing.T) {
	c := newCluster(t)
	j := c.submit(user, "--job-name=wing", `#DW jobdw capacity=1GiB access_mode=striped,private type=scratch
#DW stage_out type=file source=$DW_JOB_STRIPED/result destination=/home/%u/out/%x-%j-100%%
echo private >${DW_JOB_PRIVATE:?}/file && cp $DW_JOB_PRIVATE/file $DW_JOB_STRIPED/result
exit 3
`)
	j.awaitEnd("FAILED")
	c.checkFiles("out", files{"wing-" + j.id + "-100%": "private\n"})
}

func TestMistakesAreRefusedAtSubmission(t *testing.T) {
	c := newCluster(t)
	for directives, want := range map[string][]string{
		"#DW jobdw capacity=1.5GiB\n": {"line 2", "1536MiB"},
		"#DW jobdw capacity=900TiB\n": {"line 2", "100GiB"},
		jobdw + "#DW stage_in type=file source=/home/user/a target=$DW_JOB_STRIPED/a\n": {"line 3", "target"},
	} {
		c.write(user, "job.sh", "#!/bin/bash\n"+directives+"true\n")
		output, err := c.try(user, "sbatch job.sh")
		if err == nil {
			t.Errorf("sbatch accepted %s", directives)
		}
		c.checkContains(output, want...)
	}
}

func TestArray(t *testing.T) {
	c := newCluster(t)
	want := files{}
	for task := 1; task <= 3; task++ {
		c.write(user, fmt.Sprint("in/", task), fmt.Sprintln("input", task))
		want[fmt.Sprint(task, "/input")] = fmt.Sprintln("input", task)
		want[fmt.Sprint(task, "/task")] = fmt.Sprintln(task)
	}
	c.submit(user, "--array=1-3", jobdw+`#DW stage_in type=file source=/home/user/in/%a destination=$DW_JOB_STRIPED/input
#DW stage_out type=directory source=$DW_JOB_STRIPED destination=/home/user/out/%a
echo $SLURM_ARRAY_TASK_ID >>$DW_JOB_STRIPED/task
`).awaitEnd("COMPLETED\nCOMPLETED\nCOMPLETED")
	c.checkFiles("out", want)
}

// Slurm 24.11 gives a task neither a directory nor a node file. This takes them
// away from an older one's task, and repeats the calls as 24.11 makes them.
func TestArrayTaskWithoutADirectory(t *testing.T) {
	c := newCluster(t)
	array := c.submit(user, "--array=1-2", jobdw+"touch started-$SLURM_JOB_ID\n"+untilGo)
	c.awaitFile("started-2")
	const directory = "/var/lib/slurmctld/hash.2/job.2"
	c.run(slurm, "rm -r "+directory)
	const call = "PATH= /mnt/bin/dacctl --function %s --token 2 --job " + directory + "/script"
	c.run(slurm, fmt.Sprintf(call, "setup")+" --user 61001 --groupid 61001 --capacity default:10GiB")
	c.run(slurm, "cmp /var/lib/slurmctld/hash.1/job.1/script "+directory+"/script")
	c.run(slurm, fmt.Sprintf(call, "pre_run"))
	c.write(user, "go", "")
	array.awaitEnd("COMPLETED\nCOMPLETED")
}

func TestRequeue(t *testing.T) {
	c := newCluster(t)
	c.write(user, "input", "first\n")
	j := c.submit(user, "--requeue", saveAll+`#DW stage_in type=file source=/home/user/input destination=$DW_JOB_STRIPED/input
cd $DW_JOB_STRIPED; run=${SLURM_RESTART_COUNT:-0}
found=$(ls; cat input); echo "$found" >run$run; rm input
[ $run = 0 ] || exit 0
`+untilGo)
	c.awaitFile("started")
	c.write(user, "input", "second\n")
	c.run(user, "scontrol requeue "+j.id)
	j.awaitPhase(model.Released)
	j.skipPause()
	j.awaitEnd("COMPLETED")
	c.checkFiles("out", files{"run0": "input\nfirst\n", "run1": "input\nsecond\n"})
}

func TestPersistentBuffer(t *testing.T) {
	c := newCluster(t)
	const attach = "#DW persistentdw name=genome\n"
	c.submit(user, "", "#BB create_persistent name=genome capacity=20GiB access=striped type=scratch\ntrue\n").awaitEnd("COMPLETED")
	c.checkContains(c.run(other, "scontrol show burst"), "Name=genome", "UsedSpace=20GiB")
	c.submit(user, "", attach+"echo ACGT >${DW_PERSISTENT_STRIPED_genome:?}/bases\n").awaitEnd("COMPLETED")

	intruder := c.submit(other, "", attach+"rm $DW_PERSISTENT_STRIPED_genome/bases\n")
	intruder.awaitShown("belongs to another user")
	c.run(other, "scancel "+intruder.id)

	reader := c.submit(user, "", attach+untilGo+"mkdir out; cp $DW_PERSISTENT_STRIPED_genome/bases out\n")
	c.awaitFile("started")
	destroyer := c.submit(user, "", "#BB destroy_persistent name=genome\ntrue\n")
	destroyer.awaitShown("in use by job " + reader.id)
	c.write(user, "go", "")
	reader.awaitEnd("COMPLETED")
	destroyer.awaitEnd("COMPLETED")
	c.checkFiles("out", files{"bases": "ACGT\n"})
}

func TestStatusIsAllThatOtherUsersGet(t *testing.T) {
	c := newCluster(t)
	j := c.submit(user, "", saveAll+"echo kept >$DW_JOB_STRIPED/result\n"+untilGo)
	c.awaitFile("started")
	// Slurm gives these 2 s, which a busy machine can miss.
	status := func(words string) string { return "scontrol show bbstat " + words + " | tr -s ' '" }
	c.awaitOutput(other, status(""), "default bytes 100GiB 90GiB 1MiB")
	c.awaitOutput(other, status("sessions"), j.id+" job user")
	// These words run as Slurm's user, and must not be taken for a function.
	c.awaitOutput(other, status("-- teardown --token "+j.id+" --hurry"), `There is no table "teardown"`)
	for _, function := range []string{"post_run", "teardown --hurry"} {
		if output, _ := c.try(other, "dacctl --function "+function+" --token "+j.id); !strings.Contains(output, "another user") {
			t.Errorf("another user's %s printed %q", function, output)
		}
	}
	c.write(user, "go", "")
	j.awaitEnd("COMPLETED")
	c.checkFiles("out", files{"result": "kept\n"})
}
