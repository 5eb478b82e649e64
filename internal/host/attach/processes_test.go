package attach

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"dataaccelerator/internal/base/need"
)

// newJob makes job 7 a mount point that is a link, as a directory pool's are.
func newJob(t *testing.T) (job Job, mountPoint string) {
	job = Job{Token: "7", UID: uint32(os.Getuid()), MountRoot: t.TempDir()}
	mountPoint = filepath.Join(job.MountRoot, "7_job")
	if err := os.Symlink(t.TempDir(), mountPoint); err != nil {
		t.Fatal(err)
	}
	return job, mountPoint
}

// start returns once cmd has printed something. It runs until the test ends.
func start(t *testing.T, cmd *exec.Cmd) procfs.Proc {
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { input.Close(); _ = cmd.Wait() }) // read fails at the end of its input
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	p, err := procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestWhichProcessesAreTheJobs(t *testing.T) {
	for name, c := range map[string]struct {
		environment, commands string
		want                  bool
	}{
		"the job's variables":         {"SLURM_JOB_ID=7 DW_JOB_STRIPED=$M/global/", "", true},
		"a task with --export=NONE":   {"SLURM_JOB_ID=7 SLURMD_NODENAME=n1", "", true},
		"the buffer as an argument":   {"SLURM_JOB_ID=7", ": $M/x", true},
		"its directory in the buffer": {"SLURM_JOB_ID=7", "cd 7_job", true},
		"a file open in the buffer":   {"SLURM_JOB_ID=7", "exec 3>7_job/x", true},
		"a job without Slurm":         {"DAC_JOB=7", "", true},
		"only the same id":            {"SLURM_JOB_ID=7", "", false},
		"another daemon's job":        {"SLURM_JOB_ID=7 DW_JOB_STRIPED=/elsewhere/7_job/global/", "", false},
		"a job that it submitted":     {"SLURM_JOB_ID=70 SLURMD_NODENAME=n1 DW_JOB_STRIPED=$M/global/", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			job, mountPoint := newJob(t)
			cmd := exec.Command("sh", "-c", strings.ReplaceAll(c.commands, "$M", mountPoint)+"\necho; read x")
			cmd.Dir, cmd.Env = job.MountRoot, strings.Fields(strings.ReplaceAll(c.environment, "$M", mountPoint))
			if got := job.owns(start(t, cmd)); got != c.want {
				t.Errorf("owns = %v, want %v", got, c.want)
			}
		})
	}
}

func TestAClusterInAContainerHasItsOwnJobs(t *testing.T) {
	need.Root(t)
	for _, hidden := range []bool{false, true} {
		job, _ := newJob(t)
		job.Token = "4000000007" // no other test's
		commands := "echo; read x"
		if hidden {
			commands = "mount -t tmpfs none " + job.MountRoot + "; " + commands
		}
		task, stepd := exec.Command("sh", "-ec", commands), exec.Command("sh", "-ec", commands)
		task.Env = []string{"PATH=" + os.Getenv("PATH"), "SLURM_JOB_ID=" + job.Token, "SLURMD_NODENAME=n1"}
		stepd.Args[0] = "slurmstepd: [" + job.Token + ".batch]"
		for _, cmd := range []*exec.Cmd{task, stepd} {
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			if got := job.owns(start(t, cmd)); got == hidden {
				t.Errorf("%s, with a mount root of its own: %v; owns = %v", cmd.Args[0], hidden, got)
			}
		}
	}
}

func TestAwaitExitNamesWhatItWaitedFor(t *testing.T) {
	job, mountPoint := newJob(t)
	cmd := exec.Command("sh", "-c", "echo; read x")
	cmd.Env = []string{"SLURM_JOB_ID=7", "DW_JOB_STRIPED=" + mountPoint}
	p := start(t, cmd)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if pids, err := AwaitExit(ctx, job); err == nil || !slices.Equal(pids, []int{p.PID}) {
		t.Errorf("got %v, %v; want an error, and the pid %d", pids, err, p.PID)
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if pids, err := AwaitExit(t.Context(), job); err != nil {
		t.Errorf("after it ended, got %v, %v", pids, err)
	}
}
