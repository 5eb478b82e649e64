package slurm_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

const jobdw = "#DW jobdw capacity=10GiB access_mode=striped type=scratch\n"

// saveAll stages the whole buffer out to ~/out.
const saveAll = jobdw + "#DW stage_out type=directory source=$DW_JOB_STRIPED destination=/home/user/out\n"

// untilGo keeps a job running until its user makes ~/go.
const untilGo = "touch ~/started; until [ -e ~/go ]; do sleep 0.2; done\n"

// A job is one that has been submitted.
type job struct {
	*cluster
	id string
}

// write makes a file in the account's home.
func (c *cluster) write(as account, name, text string) {
	c.t.Helper()
	cmd := c.command(c.t.Context(), as, fmt.Sprintf("mkdir -p %q; cat >%q", filepath.Dir(name), name))
	cmd.Stdin = strings.NewReader(text)
	if output, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("write %s: %v\n%s", name, err, output)
	}
}

// submit gives sbatch a bash script.
func (c *cluster) submit(as account, options, script string) job {
	c.t.Helper()
	c.write(as, "job.sh", "#!/bin/bash\n"+script)
	return job{c, c.run(as, "sbatch --parsable "+options+" job.sh")}
}

// awaitEnd returns once Slurm has finished with the job and its buffer.
func (j job) awaitEnd(wantState string) {
	j.t.Helper()
	j.awaitSilence("squeue -h -o '%i %T %r' -j " + j.id)
	if got := j.run(root, "squeue -h -t all -j "+j.id+" -o %T"); got != wantState {
		j.t.Fatalf("job %s ended as %s, want %s", j.id, got, wantState)
	}
}

// awaitShown waits for text in what Slurm tells users about the job.
func (j job) awaitShown(want string) {
	j.t.Helper()
	j.awaitOutput(user, "scontrol show job "+j.id, want)
}

// awaitCall waits until slurmctld is running a function for the job.
func (j job) awaitCall(function string) {
	j.t.Helper()
	j.awaitOutput(root, "ps -ww -u slurm -o args", "--function "+function+" --token "+j.id+" ")
}

// awaitPhase waits for the job's latest buffer to be in a phase.
func (j job) awaitPhase(want model.Phase) (status api.Status) {
	j.t.Helper()
	j.await(fmt.Sprintf("job %s's buffer to be %s", j.id, want), func() (any, bool) {
		var err error
		status, err = j.describe()
		return fmt.Sprintln(status.Phase, status.Reason, err), status.Phase == want
	})
	return status
}

func (j job) describe() (api.Status, error) {
	ctx, cancel := context.WithTimeout(j.t.Context(), patience)
	defer cancel()
	return api.Describe.Call(ctx, j.dacd, api.Job{Token: j.id})
}

// skipPause spares the test the minutes that Slurm waits before a job starts over.
func (j job) skipPause() {
	j.t.Helper()
	j.awaitShown("BurstBufferState=complete")
	j.run(root, "scontrol update job="+j.id+" starttime=now")
}

// awaitFile waits for a name in the user's home.
func (c *cluster) awaitFile(name string) {
	c.t.Helper()
	c.await(name, func() (any, bool) {
		_, err := os.Stat(c.path("/home/user/" + name))
		return err, err == nil
	})
}

// files maps the names of files to their contents.
type files map[string]string

// checkFiles compares all the files under a directory of the user's home, which
// must be the user's own. A missing directory has none.
func (c *cluster) checkFiles(directory string, want files) {
	c.t.Helper()
	got, tree := files{}, os.DirFS(c.path("/home/user/"+directory))
	if _, err := fs.Stat(tree, "."); err == nil {
		c.must(fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(tree, name)
			got[name] = string(text)
			return err
		}))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("~/%s (-want +got):\n%s", directory, diff)
	}
	if foreign := c.run(root, "find /home/user ! -user user -o ! -group user"); foreign != "" {
		c.t.Errorf("these are not the user's: %s", foreign)
	}
}

func (c *cluster) checkContains(text string, wants ...string) {
	c.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			c.t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
