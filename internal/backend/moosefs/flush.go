package moosefs

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// flushEvery bounds what a server's power cut can lose. MooseFS flushes neither
// chunks nor its change log, and the kernel would wait half a minute.
const flushEvery = time.Second

func (p part) keepFlushing(ctx context.Context, index int) {
	for ctx.Err() == nil {
		_ = p.flush(index) // a failing drive fails the chunkserver's own writes too
		sleep(ctx, flushEvery)
	}
}

func (p part) flush(index int) error {
	// Unlike the mount point, this directory is there only while the slice is mounted.
	dir, err := os.Open(p.chunkDir(index))
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}
