package agent

import (
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// A copy that the last release began resumes only if its journal is looked for under the same name.
func TestJournalsKeepTheirReleasedNames(t *testing.T) {
	h := &Host{JournalDir: "/journals"}
	for want, id := range map[string]protocol.TaskID{
		"/journals/id/stage_in":  {Action: model.StageIn, Attempt: 2},
		"/journals/id/stage_out": {Action: model.StageOut, Attempt: 3},
		"/journals/id/rescue":    {Action: model.Rescue, Attempt: 1},
		"/journals/id/tend":      {Action: model.RunServices},
		"/journals/id/move.4":    {Action: model.RunMove, Move: 4},
	} {
		id.Buffer = "id"
		if got := h.journalOf(id); got != want {
			t.Errorf("the journal of %+v is %s, want %s", id, got, want)
		}
	}
}
