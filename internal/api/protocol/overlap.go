package protocol

import (
	"time"

	"dataaccelerator/internal/model"
)

// OverlapLimit is how long a host may spend on an OverlapQuery.
const OverlapLimit = 5 * time.Second

// An OverlapQuery asks which Writers may change what the Reader stages in.
type OverlapQuery struct {
	Reader  Party   `json:"reader"`
	Writers []Party `json:"writers"`
}

// A Party is a job, with where it reads or writes.
type Party struct {
	ID     model.ID     `json:"id,omitempty"`
	User   model.User   `json:"user"`
	Places model.Places `json:"places"`
}

// An Overlap names a writer. MayWrite means that its user is the reader's, or has the right to write there.
type Overlap struct {
	ID       model.ID `json:"id"`
	MayWrite bool     `json:"may_write,omitempty"`
}
