package stage

import (
	"cmp"
	"strings"

	"dataaccelerator/internal/model"
)

// jobID is the JOB of NAME.conflict-JOB.
func (t *task) jobID() string {
	name, _, _ := strings.Cut(t.Run, "@")
	return cmp.Or(t.Token, name)
}

// remarks adds a service's warnings and conflicts to the task's. A service repeats itself on each pass, so it drops repeats.
type remarks struct {
	t *task
	// heard is guarded by the task's mu.
	heard map[model.Problem]bool
}

// mostRemarks bounds the memory of a service that runs for weeks. Later ones are not counted.
const mostRemarks = 100_000

func (t *task) newRemarks() remarks { return remarks{t, map[model.Problem]bool{}} }

func (r remarks) warn(path, reason string) {
	r.add(&r.t.served.Warnings, &r.t.served.WarningCount, model.Problem{Path: path, Reason: reason})
}

func (r remarks) conflict(path, reason string) {
	r.add(&r.t.served.Conflicts, &r.t.served.ConflictCount, model.Problem{Path: path, Reason: reason})
}

func (r remarks) add(list *[]model.Problem, count *int64, p model.Problem) {
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	if r.heard[p] || len(r.heard) == mostRemarks {
		return
	}
	r.heard[p] = true
	*count++
	if len(*list) < model.MaxListed {
		*list = append(*list, p)
	}
	r.t.advanced.Store(true)
}
