package state

import (
	"cmp"
	"slices"
	"strconv"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// addCopy orders a copy from the buffer's mover, and help with it from its other servers.
func (l *orderList) addCopy(id protocol.TaskID) {
	b := l.buffer
	lead := protocol.CopyTask{Staging: l.core.staging(b, id), Attachments: l.core.nodeAttachments(b).Buffers()}
	if id.Action == model.StageIn {
		// The mover links the files of an unpacked set into the job's buffer.
		for _, a := range l.core.datasetAttachments(b, true) {
			lead.Attachments = append(lead.Attachments, protocol.Attachment{Name: a.Name, Volume: a.Volume})
		}
	}
	l.add(id, []string{b.Mover}, forAll(protocol.Task{Copy: &lead}))

	help := protocol.CopyTask{Attachments: lead.Attachments, Staging: protocol.Staging{
		Job: lead.Job, Persistent: lead.Persistent, Umask: lead.Umask, Verify: lead.Verify,
		StagingPayload: protocol.StagingPayload{Help: &protocol.Help{Refresh: lead.Refresh}},
	}}
	id.Helping = true
	l.add(id, b.Helpers(), forAll(protocol.Task{Copy: &help}))
}

// staging says what the buffer's mover does for a task.
func (c *Core) staging(b *model.Buffer, id protocol.TaskID) protocol.Staging {
	s := protocol.Staging{
		Job: jobOf(b), Persistent: b.Persistent, Run: b.UniqueName(), Umask: b.Umask,
		Verify:  c.Verify || anyVerified(b.StagesOut()),
		Rate:    min(c.Bandwidth, model.KiB), // its real rate follows at once
		Helpers: len(b.Helpers()),
	}
	if id.Action != model.RunMove {
		s.Services = b.Services()
	}
	for _, use := range b.Datasets {
		use.Fetched = nil
		s.Datasets = append(s.Datasets, use)
	}
	if task := b.Origin.Task; task != nil && !b.Origin.InTurn {
		s.ArrayTask = strconv.FormatUint(uint64(*task), 10)
	}
	switch {
	case id.Action == model.StageIn:
		copied := slices.DeleteFunc(slices.Clone(b.Request.StageIn), func(s model.Stage) bool { return s.Type == model.DatasetStage })
		s.StageIn = &protocol.StageIn{Stages: copied, WantMark: b.Volume != nil && !s.Services.TakeBuffer()}
		s.Verify = c.Verify || anyVerified(copied)
	case id.Action == model.Refresh:
		s.Refresh = c.refreshOf(b)
		s.Owner = b.Dataset.Reader
		s.Verify = c.Verify || b.Dataset.Verify
	case id.Action == model.StageOut && b.Undoing():
		s.Undo = &protocol.Undo{PossibleLoss: b.Loss()}
		s.Services = s.Services.Undoing()
	case id.Action == model.StageOut:
		s.StageOut = stageOutOf(b)
	case id.Action == model.Rescue:
		s.Rescue = &protocol.Rescue{To: b.Want.RescueTo, PossibleLoss: b.Loss()}
	case id.Action == model.RunMove:
		m := b.FindMove(id.Move)
		s.Move = &protocol.Move{Stage: m.Stage, Out: m.Out}
		if m.Out {
			s.Move.PossibleLoss = b.Loss()
		}
		s.Verify = c.Verify || m.Stage.Verify
		s.Umask = cmp.Or(m.Umask, b.Umask)
	case id.Action == model.RunServices:
		s.RunServices = &protocol.RunServices{PossibleLoss: b.Loss()}
		if mover := c.hosts[b.Mover]; mover != nil {
			s.RunServices.Address = mover.Address
		}
	}
	return s
}

func stageOutOf(b *model.Buffer) *protocol.StageOut {
	out := &protocol.StageOut{
		Stages:        b.StagesOut(),
		PossibleLoss:  b.Incomplete(),
		WantLeftovers: b.MayHaveLeftovers(),
		Copied:        b.Copied(),
		Inputs:        b.WatchedInputs(),
	}
	if in := b.Steps[model.StageIn]; in != nil && in.Transfer != nil {
		out.Mark = in.Transfer.Mark
	}
	// An attempt that begins after the job's end is a retry, and a later run may have saved its results by now.
	if step := b.Steps[model.StageOut]; step != nil && step.Started.After(b.Ended) {
		out.SpareAfter = b.Ended
	}
	return out
}

func anyVerified(stages []model.Stage) bool {
	return slices.ContainsFunc(stages, func(s model.Stage) bool { return s.Verify })
}

// send gives a task a message from the controller itself.
func (c *Core) send(host string, task protocol.TaskID, m model.PeerMessage) {
	if c.Connected(host) {
		orders := c.ordersTo(host)
		orders.Messages = append(orders.Messages, protocol.TaskMessage{Task: task, PeerMessage: m})
	}
}
