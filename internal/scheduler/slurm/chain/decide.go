package chain

import (
	"fmt"
	"slices"
	"strings"

	"dataaccelerator/internal/model"
)

// A Decision is what to do about the deferred jobs.
type Decision struct {
	Orders []Order
	// Waiting counts those that stay deferred.
	Waiting int
	// Poll means that one of them may be freed by a job with no buffer, of whose end nobody would tell us.
	Poll bool
}

// FailedDependency is how a successor of lost results is spelt to Slurm. Unlike
// afterok, this kind may name a job that Slurm has forgotten.
func FailedDependency(lost uint32) string { return fmt.Sprintf("%s%d(failed)", failedKind, lost) }

const (
	failedKind = "afterburstbuffer:"
	// maxJobsInOrder keeps a command line short.
	maxJobsInOrder = 200
)

// Decide judges every deferred job in the queue. The runs, oldest first, must
// have been read after the queue, so that none is missing that it shows as ended.
func Decide(queue []Job, runs []Run) (d Decision) {
	w := newWorld(queue, runs)
	type kind struct {
		mark, comment string
		begin         int64
		lost          uint32
	}
	batches := map[kind]int{}
	for _, j := range queue {
		m, marked := FindMark(j.Comment, j.AdminComment)
		alreadyFailed := strings.HasPrefix(j.Dependency, failedKind) && strings.HasSuffix(j.Dependency, "(failed)")
		if !marked || j.State != Pending || alreadyFailed {
			continue
		}
		for _, part := range w.divide(j, m) {
			if part.verdict.waiting() {
				d.Waiting++
				if m.any && w.mayBeMetSilently(m) {
					d.Poll = true
				}
				continue
			}
			k := kind{m.Text, m.Comment, m.Begin, part.verdict.lost}
			if i, found := batches[k]; !found || len(d.Orders[i].Jobs) == maxJobsInOrder {
				batches[k] = len(d.Orders)
				d.Orders = append(d.Orders, Order{Mark: k.mark, Begin: k.begin, Comment: k.comment, Lost: k.lost})
			}
			order := &d.Orders[batches[k]]
			order.Jobs = append(order.Jobs, part.name)
		}
	}
	return d
}

// mayBeMetSilently reports whether something other than the saving of results may yet meet one of m's terms.
func (w *world) mayBeMetSilently(m Mark) bool {
	return strings.Contains(strings.ToLower(m.Text), "singleton") || slices.ContainsFunc(m.terms, func(t term) bool {
		return slices.ContainsFunc(w.jobs[t.id], func(j *Job) bool {
			awaitsResults := j.Buffer && t.needsResults()
			return !j.Ended() && !awaitsResults
		})
	})
}

// A verdict is on one term, or on a whole dependency. With neither met nor lost it means waiting.
type verdict struct {
	met  bool
	lost uint32
	// The rest is for a list of which one term is enough.
	// seen means that the queue shows the term to be met, failed that it never will be,
	// and unsaved that it has results which are not saved.
	seen, failed, unsaved bool
}

func (v verdict) waiting() bool { return !v.met && v.lost == 0 }

// A part is all of a record of Slurm's, or one of its tasks.
type part struct {
	name    string
	verdict verdict
}

// divide judges j as a whole if its tasks agree, since Slurm would otherwise make a record for each.
func (w *world) divide(j Job, m Mark) (parts []part) {
	switch {
	case j.Group == 0:
		return []part{{fmt.Sprint(j.ID), w.judge(j, m, allTasks)}}
	case len(j.Tasks) == 0:
		return []part{{fmt.Sprintf("%d+%d", j.Group, j.Offset), w.judge(j, m, allTasks)}}
	case !slices.ContainsFunc(m.terms, func(t term) bool { return t.kind == "aftercorr" }):
		return []part{{spellTasks(j.Group, j.Tasks), w.judge(j, m, allTasks)}}
	}
	for _, task := range j.Tasks {
		parts = append(parts, part{fmt.Sprintf("%d_%d", j.Group, task), w.judge(j, m, int64(task))})
	}
	if !slices.ContainsFunc(parts, func(p part) bool { return p.verdict != parts[0].verdict }) {
		return []part{{spellTasks(j.Group, j.Tasks), parts[0].verdict}}
	}
	return parts
}

// spellTasks names all of a record's tasks, which are in order.
func spellTasks(array uint32, tasks []uint32) string {
	if len(tasks) == 1 {
		return fmt.Sprintf("%d_%d", array, tasks[0])
	}
	var ranges []string
	for i := 0; i < len(tasks); i++ {
		first := tasks[i]
		for i+1 < len(tasks) && tasks[i+1] == tasks[i]+1 {
			i++
		}
		if first == tasks[i] {
			ranges = append(ranges, fmt.Sprint(first))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", first, tasks[i]))
		}
	}
	return fmt.Sprintf("%d_[%s]", array, strings.Join(ranges, ","))
}

func (w *world) judge(j Job, m Mark, task int64) verdict {
	metForSlurm := j.Dependency == ""
	var verdicts []verdict
	for _, t := range m.terms {
		if t.kind == "aftercorr" {
			t.task = allTasks
			if w.members(t.id)[task] != nil {
				t.task = task
			}
		}
		if m.any || t.needsResults() {
			verdicts = append(verdicts, w.judgeTerm(t, metForSlurm && !m.any))
		}
	}
	var lost uint32
	for _, v := range verdicts {
		lost = max(lost, v.lost)
	}
	if !m.any {
		// Slurm still judges the jobs' exit status, and the other terms.
		return verdict{lost: lost, met: lost == 0 && !slices.ContainsFunc(verdicts, verdict.waiting)}
	}
	// Slurm does not say which term met the list. If no term has unsaved results, it does not matter.
	anySeen := slices.ContainsFunc(verdicts, func(v verdict) bool { return v.seen })
	anyUnsaved := slices.ContainsFunc(verdicts, func(v verdict) bool { return v.unsaved })
	if anySeen || metForSlurm && !anyUnsaved {
		return verdict{met: true}
	}
	if slices.ContainsFunc(verdicts, func(v verdict) bool { return v.lost == 0 && !v.failed }) {
		lost = 0
	}
	return verdict{lost: lost}
}

// judgeTerm gives the verdict on one term. Succeeded says whether Slurm has found that the term's jobs succeeded.
func (w *world) judgeTerm(t term, succeeded bool) verdict {
	key := termKey{t, succeeded}
	if v, found := w.verdicts[key]; found {
		return v
	}
	members := w.members(t.id)
	if t.task != allTasks {
		one := members[t.task]
		members = nil
		if one != nil {
			members = map[int64]*member{t.task: one}
		}
	}
	v := verdict{met: true}
	// listed is true if any member is in the queue. The others are true if they hold for every member that is.
	listed := false
	started, ended, ok := true, true, true
	for _, m := range members {
		if j := m.job; j != nil {
			over := j.Ended() || j.State == StageOut && succeeded
			// Of a heterogeneous job, Slurm looks only at the first component's status.
			good := over && (j.State == completed || succeeded || j.Offset > 0)
			listed = true
			started = started && j.State != Pending
			ended = ended && over
			ok = ok && good
			if !j.Buffer {
				continue // any run on record is of an earlier job with this id
			}
			v.met = v.met && good
			if !over {
				v.unsaved = v.unsaved || j.State != Pending && !j.Running()
				continue
			}
			if !good {
				continue
			}
		}
		switch m.run.Results {
		case model.ResultsLost:
			v.met = false
			v.unsaved = true
			v.lost = max(v.lost, m.run.ID)
		case model.ResultsPending, model.ResultsHeld:
			v.met = false
			v.unsaved = true
		}
	}
	switch t.kind {
	case "afterok", "aftercorr":
		v.seen = listed && ok && v.met
		v.failed = ended && !ok
	case "afternotok":
		v = verdict{seen: ended && !ok, failed: listed && ended && ok}
	case "after":
		v = verdict{seen: started && !t.delayed}
	default:
		v = verdict{seen: ended}
	}
	w.verdicts[key] = v
	return v
}
