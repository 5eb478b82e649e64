package controller

import (
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// count adds to the totals what has ended between two stored states of a buffer.
func (c *Controller) count(was, now *buffer.Buffer) {
	if was == nil {
		was = new(buffer.Buffer)
	}
	step := func(action buffer.Action, failed bool, t *buffer.Transfer) {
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
		if old := was.FindMove(m.ID); old != nil && old.State == buffer.MoveRunning && (m.State == buffer.MoveDone || m.State == buffer.MoveFailed) {
			step(buffer.MoveOne, m.State == buffer.MoveFailed, m.Transfer)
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
