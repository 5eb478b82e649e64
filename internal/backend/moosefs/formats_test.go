package moosefs

import (
	"testing"

	"dataaccelerator/internal/api/protocol"
)

// Another UUID would make a persistent buffer's slices look like a stranger's.
func TestReleasedFormatsOpen(t *testing.T) {
	p := part{Volume: protocol.Volume{ID: "k3v7q2m5x4ab", Slices: make([]protocol.Slice, 4)}}
	if got := p.fileSystem(3).UUID.String(); got != "3e8b76b0-f986-d738-dd72-41a79f2d2385" {
		t.Error(got)
	}
}
