package slurm

import "testing"

func TestTheErrorFileIsNamedAsSbatchNamesIt(t *testing.T) {
	plain := listedJob{id: "42", arrayID: "42", task: "N/A", batch: "1", host: "c1.example", user: "u", name: "a%jb", restarts: "1", workDir: "/w"}
	task, pending, interactive := plain, plain, plain
	task.arrayID, task.task, pending.host, interactive.batch = "40", "13", "n/a", "0"
	for _, c := range []struct {
		job                  listedJob
		stdout, stderr, want string
	}{
		{plain, "/w/slurm-42.out", "/w/slurm-42.out", "/w/slurm-42.out"},
		{plain, "/w/slurm-%j.out", "(null)", "/w/slurm-42.out"},
		{plain, "/o", "logs/%x.%u.%N.%s.%r.%4J.%99t.%%j.%q", "/w/logs/a%jb.u.c1.batch.1.0042.0000000000.%j.%q"},
		{plain, `/o/\%j`, "", "/o/%j"},
		{task, "/w/slurm-42.out", "/w/slurm-42.out", "/w/slurm-40_13.out"},
		{task, "/o/%A_%3a_%b_%j", "", "/o/40_013_3_42"},
		{pending, "/o/%N", "", ""},
		{interactive, "N/A", "N/A", ""},
	} {
		c.job.stdout, c.job.stderr = c.stdout, c.stderr
		if got := c.job.errorFile(); got != c.want {
			t.Errorf("%q and %q give %q, want %q", c.stdout, c.stderr, got, c.want)
		}
	}
}
