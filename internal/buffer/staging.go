package buffer

import (
	"slices"
	"time"
)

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
	// Verify has the data read back. Rate, unless zero, limits it until a Letter says otherwise.
	Verify bool `json:"verify,omitempty"`
	Rate   Size `json:"rate,omitempty"`
	// Helpers counts the other hosts that can take shares.
	Helpers int `json:"helpers,omitempty"`
}

// Copies reports whether the action is the mover's.
func (a Action) Copies() bool { return a == StageIn || a == StageOut || a == Rescue }

// Helpers lists the hosts that can share the mover's work: the other servers of the buffers that it copies.
func (b *Buffer) Helpers() []string {
	return slices.DeleteFunc(append(b.Volume.Hosts(), b.Borrowed...), func(host string) bool { return host == b.Mover })
}

func verified(stages []Stage) bool {
	return slices.ContainsFunc(stages, func(s Stage) bool { return s.Verify })
}

// Staging says what an action copies. It is zero for an action that copies nothing.
func (b *Buffer) Staging(action Action) Staging {
	switch action {
	case StageIn:
		return Staging{
			User: b.Owner, Stages: b.Request.StageIn, Verify: verified(b.Request.StageIn), WantMark: len(b.Request.StageOut) > 0 && b.Volume != nil,
		}
	case StageOut:
		s := Staging{Out: true, User: b.Owner, Stages: b.Request.StageOut, Verify: verified(b.Request.StageOut)}
		if in := b.Steps[StageIn]; in != nil && in.Transfer != nil {
			s.Mark = in.Transfer.Mark
		}
		if out := b.Steps[StageOut]; out != nil && out.Started.After(b.Ended) {
			s.SpareAfter = b.Ended
		}
		return s
	case Rescue:
		return Staging{Out: true, User: b.Owner, RescueTo: b.Want.RescueTo, Verify: verified(b.Request.StageOut)}
	default:
		return Staging{}
	}
}
