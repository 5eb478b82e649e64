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
