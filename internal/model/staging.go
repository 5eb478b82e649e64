package model

import (
	"slices"
	"time"
)

// Copied says that what a path in the striped tree held until some time is on central storage too.
type Copied struct {
	Path  string    `json:"path"`
	Until time.Time `json:"until"`
}

// Copies reports whether the action is the mover's.
func (a Action) Copies() bool {
	return a == StageIn || a == StageOut || a == Rescue || a == RunMove || a == RunServices
}

// Helpers lists the hosts that can take parts of the mover's work: the other servers of the buffers that it copies.
func (b *Buffer) Helpers() []string {
	return slices.DeleteFunc(append(b.Volume.Hosts(), b.Borrowed...), func(host string) bool { return host == b.Mover })
}

// Undoing reports whether the stage-out step only takes back unfinished writes to central storage.
func (b *Buffer) Undoing() bool { return b.undoing() }

// Incomplete says why a stage-out may lack some of the job's writes, if it may.
func (b *Buffer) Incomplete() string { return b.incomplete() }

// MayHaveLeftovers reports whether the job could write files in its buffer that no line saves.
func (b *Buffer) MayHaveLeftovers() bool { return b.mayHaveLeftovers() }

// Copied lists what background copies have made the same in the job's own buffer and on central storage.
func (b *Buffer) Copied() []Copied { return b.copied() }
