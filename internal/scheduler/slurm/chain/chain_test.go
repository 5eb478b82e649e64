package chain

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"dataaccelerator/internal/model"
)

const (
	saved, held, lost, pending = model.ResultsSaved, model.ResultsHeld, model.ResultsLost, model.ResultsPending
	unmet                      = "afterok:1(unfulfilled)"
)

func job(id uint32, state string) Job   { return Job{ID: id, State: state, Buffer: true} }
func plain(id uint32, state string) Job { return Job{ID: id, State: state} }

func run(id uint32, results model.Results) Run {
	return Run{ID: id, Origin: model.Origin{Cluster: "c"}, Results: results}
}

// task and taskRun are of array 1.
func task(id uint32, state string, indices ...uint32) Job {
	return Job{ID: id, Group: 1, Tasks: indices, State: state, Buffer: true}
}

func taskRun(id, index uint32, results model.Results) Run {
	return Run{ID: id, Origin: model.Origin{Cluster: "c", Group: 1, Task: &index}, Results: results}
}

func TestDecide(t *testing.T) {
	for name, c := range map[string]struct {
		dependency, slurmWaits string
		tasks                  []uint32
		queue                  []Job
		runs                   []Run
		want                   string
	}{
		"not yet set up":      {"afterok:1", unmet, nil, []Job{job(1, Pending)}, nil, ""},
		"staging out":         {"afterok:1", "", nil, []Job{job(1, StageOut)}, []Run{run(1, pending)}, ""},
		"saved":               {"AfterOK:1", "", nil, []Job{job(1, StageOut)}, []Run{run(1, saved)}, "start 9"},
		"a signed id":         {"afterok:+1", "", nil, nil, []Run{run(1, held)}, ""},
		"saved, and requeued": {"afterok:1", unmet, nil, []Job{job(1, StageOut)}, []Run{run(1, saved)}, ""},
		"lost, and requeued":  {"afterok:1", unmet, nil, []Job{job(1, Pending)}, []Run{run(1, lost)}, ""},
		"failed":              {"afterok:1", unmet, nil, []Job{job(1, "FAILED")}, []Run{run(1, saved)}, ""},
		"held and forgotten":  {"afterok:1", "", nil, nil, []Run{run(1, held)}, ""},
		"saved and forgotten": {"afterok:1", "", nil, nil, []Run{run(1, saved)}, "start 9"},
		"lost":                {"afterok:2:1", unmet, nil, []Job{job(2, Pending)}, []Run{run(1, lost)}, "fail 9 for 1"},
		"lost, and told":      {"afterok:1", FailedDependency(1), nil, nil, []Run{run(1, lost)}, ""},
		"an id that was used": {"afterok:1", "", nil, []Job{plain(1, completed)}, []Run{run(1, lost), taskRun(5, 0, lost)}, "start 9"},
		"the rest is Slurm's": {"afterok:1:2,afterany:3", unmet, nil, []Job{plain(2, Pending)}, []Run{run(1, saved), run(3, held)}, "start 9"},

		"one task is held":     {"afterok:1", "", nil, []Job{task(1, completed, 2)}, []Run{taskRun(2, 1, held), taskRun(1, 2, saved)}, ""},
		"tasks are pending":    {"afterok:1_*", unmet, nil, []Job{task(1, Pending, 2, 3)}, []Run{taskRun(2, 1, saved)}, ""},
		"other tasks are held": {"afterok:1_[1,3-4]", "", nil, nil, []Run{taskRun(2, 1, saved), taskRun(3, 2, held)}, "start 9"},
		"a task by its own id": {"afterok:2", "", nil, nil, []Run{taskRun(2, 1, saved), taskRun(3, 2, held)}, "start 9"},
		"setup knew no array":  {"afterok:1", "", nil, []Job{task(2, completed, 1)}, []Run{run(2, held)}, ""},
		"a whole array":        {"afterok:1", "", []uint32{1, 2, 3, 7}, nil, []Run{run(1, saved)}, "start 9_[1-3,7]"},
		"corresponding tasks": {
			"aftercorr:1", unmet, []uint32{1, 2, 3, 4}, []Job{task(1, Pending, 4)},
			[]Run{taskRun(2, 1, saved), taskRun(3, 2, held), taskRun(4, 3, lost)}, "start 9_1; fail 9_3 for 4",
		},
		"no corresponding task": {"aftercorr:1", "", []uint32{5}, nil, []Run{taskRun(2, 1, held)}, ""},

		"either, one held":            {"afterok:1?afterok:2", "", nil, []Job{job(1, completed), job(2, "RUNNING")}, []Run{run(1, held), run(2, pending)}, ""},
		"either, one saved":           {"afterok:1?afterok:2", "", nil, []Job{job(1, completed), job(2, completed)}, []Run{run(1, held), run(2, saved)}, "start 9"},
		"either, one failed":          {"afterok:1?afterok:2", "", nil, []Job{job(1, completed), job(2, "FAILED")}, []Run{run(1, held), run(2, saved)}, ""},
		"either, one may have failed": {"afterok:1?afterok:2", "", nil, []Job{job(1, completed)}, []Run{run(1, held), run(2, saved)}, ""},
		"either, one lost":            {"afterok:1?afterok:2", "", nil, []Job{plain(2, Pending)}, []Run{run(1, lost)}, ""},
		"either, none left":           {"afterok:1?afterok:2", "", nil, []Job{plain(2, "FAILED")}, []Run{run(1, lost)}, "fail 9 for 1"},
		"either, another kind":        {"afterok:1?afternotok:2", "", nil, []Job{job(2, "FAILED")}, []Run{run(1, held), run(2, held)}, "start 9"},
		"either, by Slurm's word":     {"afterok:1?singleton", "", nil, []Job{job(1, "RUNNING")}, []Run{run(1, pending)}, "start 9"},
		"either, neither yet":         {"afterok:1?singleton", unmet, nil, []Job{job(1, "RUNNING")}, []Run{run(1, pending)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			successor := Job{ID: 9, State: Pending, Tasks: c.tasks, Dependency: c.slurmWaits, Comment: "[dac-wait " + c.dependency + " begin=0]"}
			if c.tasks != nil {
				successor.Group = 9
			}
			var got []string
			for _, o := range Decide(append(c.queue, successor), c.runs).Orders {
				if jobs := strings.Join(o.Jobs, ","); o.Lost != 0 {
					got = append(got, fmt.Sprint("fail ", jobs, " for ", o.Lost))
				} else {
					got = append(got, "start "+jobs)
				}
			}
			if got := strings.Join(got, "; "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAnOrderGivesBackWhatTheUserAskedFor(t *testing.T) {
	const mark = "[dac-wait - begin=1900000000]"
	j := Job{ID: 9, State: Pending, Comment: "two\nlines " + mark, AdminComment: "the site's [dac-wait afterok:1 begin=1900000000]"}
	want := []Order{{Jobs: []string{"9"}, Mark: mark, Begin: 1900000000, Comment: "two\nlines"}}
	if got := Decide([]Job{j}, []Run{run(1, saved)}).Orders; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if d := Decide([]Job{j}, []Run{run(1, held)}); len(d.Orders) > 0 || d.Waiting != 1 {
		t.Errorf("with the results held: %+v", d)
	}
}

func TestTheQueueIsPolledOnlyForAnEndThatNobodyReports(t *testing.T) {
	queue := []Job{job(1, "RUNNING"), job(2, "RUNNING"), plain(3, "RUNNING"), job(4, "FAILED"), plain(5, "FAILED")}
	for dependency, want := range map[string]bool{
		"afterok:1?afterok:3": true, "afterok:1?afterany:2": true, "afterok:1?singleton": true,
		"afterok:1,afterok:3": false, "afterok:1?afterok:2": false, "afterok:4?afterok:5": false,
	} {
		successor := Job{ID: 9, State: Pending, Dependency: unmet, Comment: "[dac-wait " + dependency + " begin=0]"}
		if d := Decide(append(queue, successor), nil); d.Waiting != 1 || d.Poll != want {
			t.Errorf("%s gives %+v", dependency, d)
		}
	}
}

func FuzzMark(f *testing.F) {
	f.Add("a [dac-wait afterok:1_[1-3,5]:2_*?after:3+5 begin=7]")
	f.Add("[dac-wait aftercorr:1_[0-4294967295] begin=0]")
	f.Fuzz(func(t *testing.T, comment string) {
		m, found := FindMark(comment, "")
		if found && (!strings.Contains(comment, m.Text) || len(m.Comment) >= len(comment) || len(m.terms) > maxTerms) {
			t.Fatalf("%q gives %+v", comment, m)
		}
		for _, o := range Decide([]Job{{ID: 9, State: Pending, Comment: comment}}, []Run{run(1, lost)}).Orders {
			if !slices.Equal(o.Jobs, []string{"9"}) {
				t.Errorf("the comment %q orders a change to %q", comment, o.Jobs)
			}
		}
	})
}
