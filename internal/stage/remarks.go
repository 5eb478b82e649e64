package stage

import (
	"cmp"
	"strings"

	"dataaccelerator/internal/buffer"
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
	heard map[buffer.Problem]bool
}

// mostRemarks bounds the memory of a service that runs for weeks. Later ones are not counted.
const mostRemarks = 100_000

func (t *task) newRemarks() remarks { return remarks{t, map[buffer.Problem]bool{}} }

func (r remarks) warn(path, reason string) {
	r.add(&r.t.served.Warnings, &r.t.served.WarningCount, buffer.Problem{Path: path, Reason: reason})
}

func (r remarks) conflict(path, reason string) {
	r.add(&r.t.served.Conflicts, &r.t.served.ConflictCount, buffer.Problem{Path: path, Reason: reason})
}

func (r remarks) add(list *[]buffer.Problem, count *int64, p buffer.Problem) {
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	if r.heard[p] || len(r.heard) == mostRemarks {
		return
	}
	r.heard[p] = true
	*count++
	if len(*list) < buffer.MaxListed {
		*list = append(*list, p)
	}
	r.t.advanced.Store(true)
}
