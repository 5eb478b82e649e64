package buffer

import "time"

// A Staging tells a storage server what to copy, and as whom.
type Staging struct {
	// Out is true for copies from the buffer to central storage.
	Out    bool    `json:"out,omitempty"`
	User   User    `json:"user"`
	Stages []Stage `json:"stages,omitempty"`
	// RescueTo, in place of Stages, asks for the whole buffer to be copied there.
	RescueTo string `json:"rescue_to,omitempty"`
	// WantMark asks a stage-in for Transfer.Mark.
	WantMark bool `json:"want_mark,omitempty"`
	// Mark is the stage-in's. A failed stage-out uses it for Transfer.Unchanged.
	Mark time.Time `json:"mark,omitzero"`
	// SpareAfter protects a later run's output: a destination file written
	// after this time is left alone, and counts as a failure.
	SpareAfter time.Time `json:"spare_after,omitzero"`
}

// Staging says what an action copies. It is zero for an action that copies nothing.
func (b *Buffer) Staging(action Action) Staging {
	switch action {
	case StageIn:
		return Staging{User: b.Owner, Stages: b.Request.StageIn, WantMark: len(b.Request.StageOut) > 0 && b.Volume != nil}
	case StageOut:
		s := Staging{Out: true, User: b.Owner, Stages: b.Request.StageOut}
		if in := b.Steps[StageIn]; in != nil && in.Transfer != nil {
			s.Mark = in.Transfer.Mark
		}
		if out := b.Steps[StageOut]; out != nil && out.Started.After(b.Ended) {
			s.SpareAfter = b.Ended
		}
		return s
	case Rescue:
		return Staging{Out: true, User: b.Owner, RescueTo: b.Want.RescueTo}
	default:
		return Staging{}
	}
}
