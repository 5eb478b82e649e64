package dacctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler/local"
	"dataaccelerator/internal/scheduler/slurm/chain"
	"dataaccelerator/internal/scheduler/slurm/queue"
)

const (
	// The daemon is asked every second at most, and slurmctld less and less often.
	firstWaitPause, longestWaitPause = 50 * time.Millisecond, time.Second
	longestQueuePause                = 30 * time.Second
	// resultsNoBuffer is for a job that has no directives, and so nothing to stage out.
	resultsNoBuffer model.Results = "no-buffer"
)

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait until jobs' results are saved",
		Long: `Wait until the jobs, and then their stage-outs, have ended. The exit status is 0
only if all was saved, and 1 if a buffer is held, its results were dropped, or a job never ran.
It says nothing of the jobs' own exit status.

JOB is a job id. An array's id means all its tasks, and ID_INDEX means one.`,
		Example: `  job=$(sbatch --parsable job.sh)
  dacctl wait "$job" && ./plot results/
  dacctl wait --json 4211 4212_3 | jq '.jobs[] | select(.results != "saved")'`,
		Args: firstOperand("JOB"),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var targets []*waitTarget
		for _, name := range args {
			t, err := parseWaitTarget(name)
			if err != nil {
				return err
			}
			targets = append(targets, t)
		}
		d, err := findDaemon()
		if err != nil {
			return err
		}
		if err := awaitResults(cmd.Context(), d, targets); err != nil {
			return err
		}
		var jobs []waitedJob
		var t table
		var unsaved []string
		for _, target := range targets {
			jobs = append(jobs, target.jobs...)
		}
		t.add("JOB", "RESULTS", "REASON")
		for _, j := range jobs {
			t.add(j.Job, string(j.Results), cell(j.Reason))
			if j.Results != model.ResultsSaved && j.Results != resultsNoBuffer {
				unsaved = append(unsaved, j.Job)
			}
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), map[string]any{"saved": len(unsaved) == 0, "jobs": jobs})
		} else {
			err = t.print(cmd.OutOrStdout())
		}
		if len(unsaved) > 0 {
			return fmt.Errorf("the results of job %s are not saved; dacctl ls lists the buffers that are held", unsaved[0])
		}
		return err
	}
	return cmd
}

// A waitedJob is one line of wait's answer.
type waitedJob struct {
	Job string `json:"job"`
	// Buffer is the name that dacctl's other commands take.
	Buffer  string        `json:"buffer,omitempty"`
	Results model.Results `json:"results"`
	Reason  string        `json:"reason,omitempty"`
}

// A waitTarget is one operand: a job, an array, one task, or a run that is not Slurm's.
type waitTarget struct {
	operand, name string
	// id is 0 unless Slurm may know the name.
	id   uint32
	task *uint32
	// jobs is set once all of them have ended.
	jobs []waitedJob
	// wasListed means that Slurm has shown it, so that it is not unknown even once Slurm forgets it.
	wasListed bool
	// savedAt is when a job was first seen to be saved, and yet in STAGE_OUT.
	savedAt time.Time
}

// sbatch --parsable adds the cluster's name at some sites.
var waitOperand = regexp.MustCompile(`^([0-9]+)(?:_([0-9]{1,9}))?(?:;.*)?$`)

func parseWaitTarget(operand string) (*waitTarget, error) {
	t := &waitTarget{operand: operand, name: operand}
	if strings.HasPrefix(operand, local.Prefix) || strings.Contains(operand, "@") {
		return t, nil
	}
	match := waitOperand.FindStringSubmatch(operand)
	if match == nil {
		return nil, exit.Usagef("%q is not a job; write its id, as in 4211, or 4211_3 for a task", operand)
	}
	id, _ := strconv.ParseUint(match[1], 10, 32) // one that is too large is unknown
	t.name, t.id = match[1], uint32(id)
	if task, err := strconv.ParseUint(match[2], 10, 32); err == nil {
		t.task = new(uint32(task))
	}
	return t, nil
}

// awaitResults fills in every target's jobs.
func awaitResults(ctx context.Context, d *daemon, targets []*waitTarget) error {
	started, pause := time.Now(), firstWaitPause
	var askSlurmAt, slurmAnswered time.Time
	var wasPending int
	for client := d; ; client, pause = d.patient(), min(2*pause, longestWaitPause) {
		targets = slices.DeleteFunc(slices.Clone(targets), func(t *waitTarget) bool { return t.jobs != nil })
		if len(targets) == 0 {
			return nil
		}
		runs, err := askForResults(ctx, client, targets)
		if err != nil {
			return err
		}
		// Only Slurm knows of jobs that have no buffer yet, and of requeues. While our own records say to wait, it need not be asked.
		var unsure []*waitTarget
		var ids []uint32
		pending := 0
		for _, t := range targets {
			switch own := t.own(runs[t.name]); {
			case slices.ContainsFunc(own, isPending):
				pending, t.savedAt = pending+1, time.Time{}
			case t.id == 0 || len(own) > 0 && !slices.ContainsFunc(own, func(r api.RunResults) bool { return r.Slurm.Cluster != "" }) && !t.wasListed:
				if err := t.settle(nil, own); err != nil {
					return err
				}
			default:
				unsure, ids = append(unsure, t), append(ids, t.id)
			}
		}
		if pending < wasPending {
			started, askSlurmAt = time.Now(), time.Time{}
		}
		wasPending = pending
		if len(unsure) > 0 && time.Now().After(askSlurmAt) {
			listed, queueErr := queue.List(ctx, ids...)
			askSlurmAt = time.Now().Add(min(time.Since(started)/4, longestQueuePause))
			// The records are read again, since a job may have come and gone while squeue ran.
			runs, err = askForResults(ctx, client, unsure)
			if err != nil {
				return err
			}
			if queueErr == nil {
				slurmAnswered = time.Now()
			}
			for _, t := range unsure {
				own := t.own(runs[t.name])
				switch {
				case queueErr == nil:
					err = t.settle(listed, own)
				case time.Since(slurmAnswered) < workPatience: // slurmctld may be restarting
				case len(own) == 0:
					err = fmt.Errorf("job %s has no buffer on record, and Slurm cannot be asked about it: %w", t.operand, queueErr)
				case t.task == nil && slices.ContainsFunc(own, func(r api.RunResults) bool { return fmt.Sprint(r.Slurm.Group) == t.name }):
					err = fmt.Errorf("cannot ask Slurm whether job %s has more to run: %w", t.operand, queueErr)
				default:
					err = t.settle(nil, own)
				}
				if err != nil {
					return err
				}
			}
		}
		if slices.ContainsFunc(targets, func(t *waitTarget) bool { return t.jobs == nil }) {
			wait.Sleep(ctx, pause)
		}
		if ctx.Err() != nil {
			return errInterrupted
		}
	}
}

func askForResults(ctx context.Context, d *daemon, targets []*waitTarget) (map[string][]api.RunResults, error) {
	if d.neverUsed() {
		return nil, nil
	}
	var request api.ResultsRequest
	for _, t := range targets {
		request.Jobs = append(request.Jobs, t.name)
	}
	response, err := call(ctx, d, api.GetResults, request)
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	return response.Runs, err
}

func isPending(r api.RunResults) bool { return r.Results == model.ResultsPending }

// own chooses, among the runs of t's name, those that t means.
func (t *waitTarget) own(runs []api.RunResults) []api.RunResults {
	return slices.DeleteFunc(slices.Clone(runs), func(r api.RunResults) bool {
		return t.task != nil && (r.Slurm.Task == nil || *r.Slurm.Task != *t.task)
	})
}

// settle sets t's jobs, unless Slurm's queue or the runs show that there is more to wait for.
func (t *waitTarget) settle(listed []chain.Job, runs []api.RunResults) error {
	if slices.ContainsFunc(runs, isPending) {
		return nil
	}
	byToken := map[string]api.RunResults{}
	for _, r := range runs {
		byToken[r.Token] = r
	}
	var jobs []waitedJob
	for _, j := range listed {
		if j.ID != t.id && j.Group != t.id || t.task != nil && !slices.Contains(j.Tasks, *t.task) {
			continue
		}
		t.wasListed = true
		token := fmt.Sprint(j.ID)
		run, recorded := byToken[token]
		staging := j.State == chain.StageOut && recorded
		if !j.Ended() && !staging {
			return nil
		}
		// STAGE_OUT hides a requeue for a moment. But without TeardownFailure, a job whose stage-out once failed never leaves it.
		if staging && run.Results == model.ResultsSaved {
			if t.savedAt.IsZero() {
				t.savedAt = time.Now()
			}
			if time.Since(t.savedAt) < longestQueuePause {
				return nil
			}
		}
		name := token
		if len(j.Tasks) == 1 || t.task != nil {
			name = fmt.Sprintf("%d_%d", j.Group, *cmp.Or(t.task, &j.Tasks[0]))
		}
		if !j.Buffer {
			delete(byToken, token) // a run on record is of an earlier job with this id
			jobs = append(jobs, waitedJob{Job: name, Results: resultsNoBuffer})
		} else if !recorded {
			jobs = append(jobs, waitedJob{Job: name, Results: model.ResultsNone, Reason: "it was " + j.State + " before it had a buffer"})
		}
	}
	for _, r := range runs {
		if _, counts := byToken[r.Token]; counts {
			name := r.Token
			if r.Slurm.Task != nil {
				name = fmt.Sprintf("%d_%d", r.Slurm.Group, *r.Slurm.Task)
			}
			jobs = append(jobs, waitedJob{Job: name, Buffer: r.Token, Results: r.Results, Reason: r.Reason})
		}
	}
	if len(jobs) == 0 {
		return errors.New("job " + strconv.Quote(t.operand) + " is unknown: it has no buffer on record, and is not in Slurm's queue; dacctl ls --all lists yours")
	}
	t.jobs = jobs
	return nil
}
