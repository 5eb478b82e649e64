package slurm

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"dataaccelerator/internal/model"
)

// identify returns the job's cluster, and its place in an array or a heterogeneous job.
// Slurm forgets these minutes after the job's end, and its buffer may be held for days.
func (j listedJob) identify(ctx context.Context) (job model.Origin) {
	number := func(text string) (uint32, bool) {
		n, err := strconv.ParseUint(text, 10, 32)
		return uint32(n), err == nil
	}
	job.Cluster = j.cluster
	job.Group, _ = number(j.leader)
	if task, inArray := number(j.task); inArray {
		job.Group, _ = number(j.arrayID)
		job.Task = &task
		job.InTurn = runsInTurn(ctx, j.arrayID+"_"+j.task)
	}
	return job
}

var oneAtATime = regexp.MustCompile(`\bArrayTaskThrottle=1\s`)

// runsInTurn reports whether a task's array was submitted with %1, the usual way to chain restarts.
func runsInTurn(ctx context.Context, task string) bool {
	text, _ := ask(ctx, "scontrol", "show", "job", task)
	ids, _, _ := strings.Cut(text, "JobName=") // the rest is the user's text
	return oneAtATime.MatchString(ids)
}
