package state

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

func TestEachCopyIsOrderedWithItsOwnPayloadOnly(t *testing.T) {
	const loss = "the power was cut"
	mark, ended := time.Unix(100, 0), time.Unix(200, 0)
	in := model.Stage{Type: model.File, Central: "/c/in", Buffer: model.Location{Path: "in"}}
	out := model.Stage{Type: model.File, Central: "/c/out", Buffer: model.Location{Path: "out"}}
	b := &model.Buffer{
		Request: model.Request{StageIn: []model.Stage{in}, StageOut: []model.Stage{out}},
		Phase:   model.StagingOut,
		Moves:   []*model.Move{{ID: 1, Stage: in}, {ID: 2, Stage: out, Out: true}},
		Steps: map[model.Action]*model.Step{
			model.StageIn:  {Transfer: &model.Transfer{Mark: mark}},
			model.StageOut: {Started: ended.Add(time.Hour)},
		},
	}
	b.Want.RescueTo = "/c/rescued"
	b.PossibleLoss = loss
	b.Ended = ended
	expect := func(action model.Action, move int, want protocol.StagingPayload) {
		t.Helper()
		got := new(Core).staging(b, protocol.TaskID{Action: action, Move: move}).StagingPayload
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", action, diff)
		}
	}
	expect(model.StageIn, 0, protocol.StagingPayload{StageIn: &protocol.StageIn{Stages: []model.Stage{in}}})
	expect(model.StageOut, 0, protocol.StagingPayload{
		StageOut: &protocol.StageOut{Stages: []model.Stage{out}, Mark: mark, SpareAfter: ended, PossibleLoss: loss},
	})
	expect(model.Rescue, 0, protocol.StagingPayload{Rescue: &protocol.Rescue{To: "/c/rescued", PossibleLoss: loss}})
	expect(model.RunServices, 0, protocol.StagingPayload{RunServices: &protocol.RunServices{PossibleLoss: loss}})
	expect(model.RunMove, 1, protocol.StagingPayload{Move: &protocol.Move{Stage: in}})
	expect(model.RunMove, 2, protocol.StagingPayload{Move: &protocol.Move{Stage: out, Out: true, PossibleLoss: loss}})
	b.Steps[model.StageOut].Undoes = true
	expect(model.StageOut, 0, protocol.StagingPayload{Undo: &protocol.Undo{PossibleLoss: loss}})
}
