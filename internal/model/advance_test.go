package model

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const testHold = 96 * time.Hour

// A life drives one record as the controller would, on a clock of its own.
type life struct {
	*Buffer
	now time.Time
	// errorFile has the notices that were delivered.
	errorFile string
}

func newLife() *life {
	l := &life{now: time.Unix(1_800_000_000, 0), Buffer: &Buffer{
		ID: "id", Name: "7", Phase: Queued, Capacity: GiB, JobRun: JobRun{JobFacts: JobFacts{ErrorFile: "/c/slurm-7.out"}},
		Request: Request{StageOut: []Stage{{Line: 3, Type: Directory, Central: "/c/out", Buffer: Location{Path: "out"}}}},
	}}
	l.Place(&Volume{Slices: []Slice{{Host: "s1"}, {Host: "s2"}}}, "s1", l.now)
	return l
}

func (l *life) pass(d time.Duration) {
	l.now = l.now.Add(d)
	l.Advance(l.now, testHold)
}

// answer has every pending host give the same outcome.
func (l *life) answer(o Outcome) {
	l.pass(time.Second)
	action, step := l.Current()
	for step != nil && len(step.Pending) > 0 {
		l.Record(action, step.Attempt, step.Pending[0], o, l.now)
	}
	l.pass(0)
}

// deliver answers for each host that is asked to append a notice.
func (l *life) deliver(o Outcome) {
	for l.pass(0); l.notifyingNow(); l.pass(0) {
		step := l.Steps[Notify]
		if o.Error == "" {
			l.errorFile += l.Notice(l.Steps[Notify].Pending[0]).Text + "\n"
		}
		l.Record(Notify, step.Attempt, step.Pending[0], o, l.now)
	}
}

func running() *life {
	l := newLife()
	l.Want.StageIn, l.Want.Nodes = true, []string{"c1", "c2"}
	for l.Phase != Running {
		l.answer(Outcome{})
	}
	return l
}

func held() *life {
	l := running()
	l.Want.Teardown = true
	l.answer(Outcome{})
	l.answer(Outcome{Error: "disk full"})
	l.deliver(Outcome{})
	return l
}

func (l *life) expect(t *testing.T, phase Phase, reason string) {
	t.Helper()
	if l.Phase != phase || !strings.Contains(l.Reason, reason) {
		t.Fatalf("phase %s, reason %q; want %s, %q", l.Phase, l.Reason, phase, reason)
	}
}

func TestTeardownSavesFirstAndHoldsOnFailure(t *testing.T) {
	l := held()
	l.expect(t, Held, "on s1: disk full")
	if l.Live() {
		t.Error("Slurm can still reach a held buffer")
	}
}

func TestAnUnchangedBufferIsNotHeld(t *testing.T) {
	l := running()
	l.Want.Teardown = true
	l.answer(Outcome{})
	l.answer(Outcome{Error: "no such file", Transfer: &Transfer{Unchanged: true}})
	l.expect(t, Erasing, "no such file")
}

func TestLingeringProcessesMeanCopyAndHold(t *testing.T) {
	l := running()
	l.Want.Teardown = true
	l.answer(Outcome{Lingering: true})
	l.answer(Outcome{})
	l.expect(t, Held, "still running on c1, c2")
	l.Want.Retry = true
	l.answer(Outcome{Lingering: true})
	l.expect(t, Held, "end them first")
	l.Want.Retry = true
	l.answer(Outcome{})
	l.answer(Outcome{})
	l.expect(t, Erasing, "")
}

func TestTheEndOfAHoldWaitsOutAnOutage(t *testing.T) {
	l := held()
	l.pass(testHold - ReminderLead)
	l.pass(ReminderLead - time.Minute)
	l.expect(t, Held, "disk full")
	l.pass(time.Minute)
	l.answer(Outcome{Error: "not mounted", Outage: true})
	l.expect(t, Held, "not mounted")
	l.pass(outagePause)
	l.answer(Outcome{Error: "disk full"})
	l.pass(ReminderLead - time.Minute)
	l.expect(t, Held, "disk full") // its owner could do nothing during the outage
	l.pass(time.Minute)
	l.answer(Outcome{Error: "disk full"})
	l.expect(t, Erasing, "disk full")
	if len(l.Dropped) != 1 || !strings.Contains(l.Dropped[0], "$DW_JOB_STRIPED/out to /c/out") {
		t.Errorf("dropped %q", l.Dropped)
	}
}

func TestAFailedEraseKeepsTheSpaceAndIsRepeated(t *testing.T) {
	l := newLife()
	l.Want.Teardown = true
	l.answer(Outcome{Error: "busy"})
	if l.Phase != Erasing || l.Volume == nil {
		t.Fatalf("phase %s, volume %v", l.Phase, l.Volume)
	}
	l.pass(l.Due().Sub(l.now))
	l.answer(Outcome{})
	l.expect(t, Released, "")
}

func TestALateAnswerIsIgnored(t *testing.T) {
	l := held()
	l.Want.Retry = true
	l.pass(0)
	if l.Record(StageOut, l.Steps[StageOut].Attempt-1, "s1", Outcome{}, l.now) {
		t.Error("the last attempt's answer counted for this one")
	}
}

// Whatever callers and hosts do, output leaves only saved or on record, nodes
// are detached before the erase, and every buffer can still be released.
func TestNoOrderOfEventsLosesOutputSilently(t *testing.T) {
	events := []func(*life){
		func(l *life) { l.Want.StageIn = true },
		func(l *life) {
			if !l.Want.StageOut && !l.Want.Teardown {
				l.Want.StageIn, l.Want.Nodes = true, []string{"c1"}
			}
		},
		func(l *life) { l.Want.Detach = true },
		func(l *life) { l.Want.StageIn, l.Want.Detach, l.Want.StageOut = true, true, true },
		func(l *life) { l.Want.Teardown = true },
		func(l *life) { l.Want.Teardown, l.Want.Drop = true, "somebody said so" },
		func(l *life) { l.Want.Retry = l.Phase == Held || l.Phase == Unsaved },
		func(l *life) {
			if l.Phase == Held {
				l.Want.RescueTo = "/c/rescue"
			}
		},
		func(l *life) { l.answer(Outcome{Error: "broken"}) },
		func(l *life) { l.answer(Outcome{Error: "away", Outage: true}) },
		func(l *life) { l.answer(Outcome{Lingering: true}) },
		func(l *life) { l.pass(testHold) },
		func(l *life) { l.ServerRestarted("s2", l.now) },
		func(l *life) { l.deliver(Outcome{}) },
		func(l *life) { l.deliver(Outcome{Error: "disk full"}) },
	}
	ran := 0
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		l := newLife()
		if seed%2 == 0 {
			l = running()
		}
		for range 25 {
			if random.IntN(3) == 0 {
				l.answer(Outcome{})
			} else {
				events[random.IntN(len(events))](l)
			}
			l.pass(0)
		}
		if marked := l.Ran() && l.Loss() != ""; marked && l.Phase != Held && l.Volume != nil && len(l.Dropped) == 0 &&
			(l.Phase == Saved || l.Phase == Erasing) {
			t.Fatalf("seed %d: %s although %s", seed, l.Phase, l.Loss())
		}
		l.Want.Teardown = true
		l.Accept(l.now, testHold)
		for range 15 {
			l.pass(testHold)
			l.answer(Outcome{})
			l.deliver(Outcome{})
		}
		if l.Phase != Released {
			t.Fatalf("seed %d: stuck in %s", seed, l.Phase)
		}
		if l.Steps[Attach] != nil && !l.Steps[Detach].Over() {
			t.Fatalf("seed %d: erased while attached", seed)
		}
		if l.Ran() {
			ran++
			if !l.Steps[StageOut].Succeeded() && !l.Steps[Rescue].Succeeded() && len(l.Dropped) == 0 {
				t.Fatalf("seed %d: output vanished without a word", seed)
			}
		}
	}
	if ran == 0 {
		t.Fatal("no job ever ran")
	}
}
