package state

import (
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// count adds to the totals what has ended between two stored states of a buffer.
func (c *Core) count(was, now *model.Buffer) {
	if was == nil {
		was = new(model.Buffer)
	}
	step := func(action model.Action, failed bool, t *model.Transfer) {
		total := c.totals.Steps[action]
		if failed {
			total.Failed++
		} else {
			total.Done++
		}
		if t != nil {
			total.Files, total.Bytes = total.Files+t.Files, total.Bytes+t.Bytes
		}
		c.totals.Steps[action] = total
	}
	for action, s := range now.Steps {
		if old := was.Steps[action]; s.Over() && !s.Interrupted && (!old.Over() || old.Attempt != s.Attempt) {
			step(action, !s.Succeeded(), s.Transfer)
		}
	}
	for _, m := range now.Moves {
		if old := was.FindMove(m.ID); old != nil && old.State == model.MoveRunning && (m.State == model.MoveDone || m.State == model.MoveFailed) {
			step(model.RunMove, m.State == model.MoveFailed, m.Transfer)
		}
	}
	for i, use := range now.Datasets {
		if !use.Waiting() && (i >= len(was.Datasets) || was.Datasets[i].Waiting()) {
			c.totals.Datasets.Count(use)
		}
	}
	for i := max(len(was.Timeline), 1); i < len(now.Timeline); i++ {
		left := now.Timeline[i-1]
		total := c.totals.Phases[left.Phase]
		c.totals.Phases[left.Phase] = api.PhaseTotal{Count: total.Count + 1, Seconds: total.Seconds + now.Timeline[i].At.Sub(left.At).Seconds()}
	}
	if len(was.Dropped) == 0 && len(now.Dropped) > 0 {
		c.totals.Drops++
	}
}
