package model

import (
	"strings"
	"testing"
)

func cached(l *life) *life {
	l.Request = Request{Job: &Space{Modes: []Mode{Striped}}}
	l.ServiceUses = Services{{
		InMover: true, Central: "/c/data", Saves: "the cached writes", Takeover: &Takeover{},
		Undo: &Undo{What: "the write-backs", Risk: "a file may be half written"},
	}}
	return l
}

func TestACacheUndoesItsWriteBacksBeforeItIsErasedUnsaved(t *testing.T) {
	for name, end := range map[string]func() *life{
		"hurry": func() *life {
			l := cached(running())
			l.Want.Teardown, l.Want.Drop = true, "it was cancelled"
			l.answer(Outcome{})
			return l
		},
		"discard": func() *life {
			l := cached(held())
			l.Want.Drop = "it was discarded"
			l.pass(0)
			return l
		},
		"the end of the hold": func() *life {
			l := cached(held())
			l.pass(testHold - ReminderLead)
			l.pass(ReminderLead)
			l.answer(Outcome{Error: "permission denied"})
			return l
		},
		"rescue": func() *life {
			l := cached(held())
			l.Want.RescueTo = "/c/rescued"
			l.answer(Outcome{})
			return l
		},
	} {
		for _, failure := range []string{"", "its dacd is not connected"} {
			t.Run(name+"/"+failure, func(t *testing.T) {
				l := end()
				l.Mark("power was cut", l.now) // this starts the step again
				l.expect(t, StagingOut, "")
				if !l.Undoing() || l.Loss() == "" {
					t.Fatal("the step does not undo, or the mark is gone")
				}
				l.answer(Outcome{Error: failure})
				l.deliver(Outcome{})
				l.expect(t, Erasing, "")
				if l.Steps[StageOut].Succeeded() || l.Results() != ResultsLost {
					t.Error("the results pass for saved")
				}
				const warning = "may be half written"
				told, recorded := strings.Contains(l.errorFile, warning), strings.Contains(strings.Join(l.Dropped, ""), warning)
				if told != (failure != "") || recorded != (told && name != "rescue") {
					t.Errorf("the error file has %q, and the record %q", l.errorFile, l.Dropped)
				}
			})
		}
	}
}
