package moosefs

import (
	"context"
	"time"

	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/wait"
)

// flushEvery bounds what a server's power cut can lose. MooseFS flushes neither
// chunks nor its change log, and the kernel would wait half a minute.
const flushEvery = time.Second

func (p part) keepFlushing(ctx context.Context, index int) {
	for ctx.Err() == nil {
		_ = p.flush(index) // a failing drive fails the chunkserver's own writes too
		wait.Sleep(ctx, flushEvery)
	}
}

func (p part) flush(index int) error {
	// Unlike the mount point, this directory is there only while the slice is mounted.
	return xfs.Flush(p.chunkDir(index))
}
