package model

import (
	"testing"
	"time"
)

func (l *life) cutPower(t *testing.T) {
	t.Helper()
	l.Flushed = false
	if !l.ServerRestarted("s2", l.now) {
		t.Fatalf("the restart does not bear on a buffer that is %s", l.Phase)
	}
	l.pass(0)
}

func persistent() *life {
	l := newLife()
	l.Name, l.Persistent, l.Request, l.ErrorFile = "kept", true, Request{}, ""
	l.answer(Outcome{})
	return l
}

func (l *life) copyOut(t *testing.T, o Outcome) *Move {
	t.Helper()
	m := &Move{Out: true, State: MoveWaiting, Stage: Stage{Type: Either, Central: "/c/r", Buffer: Location{Path: "r"}}}
	if err := l.AddMove(m); err != nil {
		t.Fatal(err)
	}
	l.pass(time.Second)
	l.RecordMove(m.ID, o, l.now)
	l.pass(0)
	return m
}

func TestAMarkedBufferIsHeldUntilItsOwnerAccepts(t *testing.T) {
	for name, end := range map[string]func(*life){
		"a power cut":            func(l *life) { l.cutPower(t); l.answer(Outcome{}) },
		"a node's unsent writes": func(l *life) { l.answer(Outcome{Error: "no answer", Unflushed: true}) },
	} {
		l := running()
		l.Want.Teardown = true
		l.pass(0)
		end(l)
		if l.Incomplete() == "" {
			t.Errorf("after %s, the stage-out may replace good files", name)
		}
		l.answer(Outcome{Transfer: &Transfer{Unchanged: true}})
		l.expect(t, Held, "last writes")
		l.told(t, "dacctl accept 7@id")

		l.Want.Retry = true
		l.answer(Outcome{})
		l.Want.RescueTo = "/c/look"
		l.answer(Outcome{})
		l.pass(10 * testHold)
		l.expect(t, Held, "dacctl accept")

		l.Accept(l.now, testHold)
		l.Want.Retry = true
		l.answer(Outcome{})
		l.expect(t, Erasing, "")
	}
}

func TestCopiesThatBeganBeforeTheMarkDoNotCount(t *testing.T) {
	l := running()
	m := &Move{Out: true, State: MoveWaiting}
	if err := l.AddMove(m); err != nil {
		t.Fatal(err)
	}
	l.pass(0)
	l.cutPower(t)
	l.RecordMove(m.ID, Outcome{}, l.now)
	if m.State != MoveFailed {
		t.Errorf("the copy is %s", m.State)
	}

	l = running()
	l.Want.Teardown = true
	l.answer(Outcome{})
	before := l.Steps[StageOut].Attempt
	l.cutPower(t)
	if l.Record(StageOut, before, "s1", Outcome{}, l.now) {
		t.Error("the stage-out that could replace files was left running")
	}
}

func TestAFlushedBufferLosesNothing(t *testing.T) {
	if l := persistent(); l.ServerRestarted("s2", l.now) {
		t.Errorf("it is marked: %s", l.Loss())
	}
}

func TestTheMarkPassesFromAPersistentBufferToItsJobs(t *testing.T) {
	kept := persistent()
	kept.cutPower(t)
	if m := kept.copyOut(t, Outcome{}); m.State != MoveFailed {
		t.Errorf("a copy out is %s", m.State)
	}
	job := running()
	job.Uses = []Use{{Name: kept.Name, ID: "other"}}
	job.InheritLoss("other", kept.Loss(), job.now, testHold)
	job.Want.Teardown = true
	job.answer(Outcome{})
	job.answer(Outcome{})
	job.expect(t, Held, "the persistent buffer kept may be incomplete: s2 restarted")

	kept.Accept(kept.now, testHold)
	if m := kept.copyOut(t, Outcome{}); m.State != MoveDone {
		t.Errorf("once accepted, a copy out is %s: %s", m.State, m.Error)
	}
}

func TestExpiryHoldsWhatFailedToBeCopiedOut(t *testing.T) {
	l := persistent()
	l.copyOut(t, Outcome{Error: "denied"})
	l.Expire(l.now, testHold)
	l.answer(Outcome{Error: "denied"})
	l.expect(t, Held, "denied")
	l.Want.Retry = true
	l.pass(0)
	if stages := l.StagesOut(); len(stages) != 1 || stages[0].Central != "/c/r" {
		t.Fatalf("the retry copies %v", stages)
	}
	l.answer(Outcome{})
	l.expect(t, Erasing, "")
}

func TestAcceptingLateStartsTheHoldAnew(t *testing.T) {
	l := held()
	l.cutPower(t)
	l.pass(2 * testHold)
	l.Want.Retry = true
	l.pass(0)
	l.Accept(l.now, testHold)
	l.answer(Outcome{Error: "it is not replaced"})
	l.expect(t, Held, "not replaced")
	if left := l.HeldUntil.Sub(l.now); left < testHold-time.Minute {
		t.Errorf("%s is left", left)
	}
}

func TestAJobThatHasEndedIsSparedALaterLossElsewhere(t *testing.T) {
	l := held()
	l.Uses = []Use{{Name: "kept", ID: "other"}}
	l.InheritLoss("other", "s3 restarted", l.now, testHold)
	if l.Loss() != "" {
		t.Errorf("it saves nothing from there, and is marked: %s", l.Loss())
	}
	l.Request.StageOut[0].Buffer.Persistent = "kept"
	l.InheritLoss("other", "s3 restarted", l.now, testHold)
	if l.Loss() == "" {
		t.Error("it saves from there, and is not marked")
	}
}
