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
	return a == StageIn || a == StageOut || a == Rescue || a == RunMove || a == RunServices || a == Refresh
}

// Helpers lists the hosts that can take parts of the mover's work: the other servers of the buffers that it copies.
func (b *Buffer) Helpers() []string {
	return slices.DeleteFunc(append(b.Volume.Hosts(), b.Borrowed...), func(host string) bool { return host == b.Mover })
}
