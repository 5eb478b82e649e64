package model

import (
	"testing"
	"time"
)

func (l *life) moveOut(t *testing.T, state MoveState) *Move {
	m := &Move{Out: true, State: state, Stage: Stage{Type: Either, Central: "/c/best", Buffer: Location{Path: "best"}}}
	if err := l.AddMove(m); err != nil {
		t.Fatal(err)
	}
	l.pass(0)
	return m
}

func TestTeardownWaitsForACopyOutAndRepeatsAFailedOne(t *testing.T) {
	l := running()
	l.Request.StageOut = nil
	m := l.moveOut(t, MoveWaiting)
	l.Want.Teardown = true
	l.answer(Outcome{})
	l.pass(time.Hour)
	l.expect(t, Finished, "")
	l.RecordMove(m.ID, Outcome{Error: "disk full"}, l.now)
	l.answer(Outcome{Error: "still full"})
	l.expect(t, Held, "still full")
}

func TestADeferredCopyOutlastsASnapshotAndADoubt(t *testing.T) {
	l := running()
	l.Request.StageOut = nil
	deferred := l.moveOut(t, MoveDeferred)
	l.RecordMove(l.moveOut(t, MoveWaiting).ID, Outcome{}, l.now)
	l.Want.Teardown = true
	l.answer(Outcome{Lingering: true})
	l.answer(Outcome{})
	l.expect(t, Held, "still running")
	if !deferred.Owed() {
		t.Errorf("a retry would leave out the copy, which is %s", deferred.State)
	}
}

func TestSwapIsOffBeforeTheErase(t *testing.T) {
	l := running()
	l.Want.Teardown = true
	l.answer(Outcome{Swapping: true})
	l.answer(Outcome{})
	l.answer(Outcome{Swapping: true})
	l.pass(time.Hour)
	l.expect(t, Unswapping, "")
	l.answer(Outcome{})
	l.expect(t, Erasing, "")
}
