package model

import (
	"strings"
	"testing"
	"time"
)

// told requires the notices since its last call to have all of the texts, or with none to be empty.
func (l *life) told(t *testing.T, texts ...string) {
	t.Helper()
	l.deliver(Outcome{})
	for _, text := range texts {
		if !strings.Contains(l.errorFile, text) {
			t.Fatalf("no %q in the error file:\n%s", text, l.errorFile)
		}
	}
	if len(texts) == 0 && l.errorFile != "" {
		t.Fatalf("the error file has:\n%s", l.errorFile)
	}
	l.errorFile = ""
}

func TestTheOwnerIsToldOfAHoldAndAgainADayBeforeItEnds(t *testing.T) {
	l := held()
	deadline := l.HeldUntil.Format(noticeTime)
	l.told(t, "NOT saved", "disk full", deadline, "dacctl retry 7@id")
	l.Notified = true
	l.pass(l.Due().Sub(l.now) - time.Second)
	l.told(t)
	l.pass(time.Second)
	if left := l.HeldUntil.Sub(l.now); left != 24*time.Hour || l.Notified {
		t.Fatalf("%s is left, and the hold command's turn has come: %t", left, !l.Notified)
	}
	l.told(t, "erased in a day", "disk full", deadline, "dacctl rescue 7@id")
	l.pass(l.Due().Sub(l.now))
	l.answer(Outcome{Error: "disk full"})
	l.told(t, "erased with results that were NOT saved", "$DW_JOB_STRIPED/out to /c/out")
}

func TestAControllerThatWasAwayStillGivesADaysNotice(t *testing.T) {
	l := held()
	l.pass(2 * testHold)
	l.expect(t, Held, "disk full")
	l.told(t, "erased in a day", l.now.Add(24*time.Hour).Format(noticeTime))
}

func TestANoticeWaitsOutAFullDisk(t *testing.T) {
	l := running()
	l.Want.Teardown = true
	l.answer(Outcome{})
	l.answer(Outcome{Error: "disk full"})
	l.deliver(Outcome{Error: "disk full"})
	if l.Notifying() || l.Due().Sub(l.now) != noticePause {
		t.Fatalf("callers wait for it: %t; it is next due in %s", l.Notifying(), l.Due().Sub(l.now))
	}
	l.pass(noticePause)
	l.told(t, "disk full", "dacctl retry")
}

func TestAFailureThatSlurmDoesNotTearDownIsTold(t *testing.T) {
	l := running()
	l.Want.Detach, l.Want.StageOut = true, true
	l.answer(Outcome{})
	l.answer(Outcome{Error: "denied"})
	l.told(t)
	l.pass(l.Due().Sub(l.now))
	l.told(t, "NOT saved", "denied", "dacctl retry 7@id")
}

func TestConflictsOutlastTheAttemptThatMetThem(t *testing.T) {
	l := running()
	l.Want.Teardown = true
	l.answer(Outcome{})
	first, second := Problem{"/c/out/a", "saved as a.conflict-7"}, Problem{"/c/out/b", "saved as b.conflict-7"}
	l.answer(Outcome{Error: "denied", Transfer: &Transfer{Conflicts: []Problem{first}, ConflictCount: 1}})
	l.told(t, "a.conflict-7")
	l.Want.Retry = true
	l.answer(Outcome{Transfer: &Transfer{Conflicts: []Problem{second}, ConflictCount: 1}})
	l.answer(Outcome{})
	l.expect(t, Erasing, "") // a released record could send nothing more
	l.told(t, "b.conflict-7", "now saved")
	l.expect(t, Released, "")
	if l.ConflictCount != 2 || len(l.Conflicts) != 2 {
		t.Errorf("%d conflicts: %v", l.ConflictCount, l.Conflicts)
	}
}

func TestAJobThatGoesWellIsToldNothing(t *testing.T) {
	l := running()
	l.Want.Teardown = true
	for l.Phase != Released {
		l.answer(Outcome{})
	}
	l.told(t)
}
