package moosefs

import (
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// flushEvery bounds what a server's power cut can lose. MooseFS flushes neither
// chunks nor its change log, and the kernel would wait half a minute.
const flushEvery = time.Second

// keepFlushing flushes a slice until the monitor stops. Only such a flush finds out that
// a drive has refused a write, since the chunkserver acknowledged that write long before.
func (m *monitor) keepFlushing(p part, index int) {
	for failing := false; m.life.Err() == nil; wait.Sleep(m.life, flushEvery) {
		err := p.flush(index)
		if errors.Is(err, fs.ErrNotExist) { // the slice is not mounted
			continue
		}
		if err != nil && !failing {
			slog.Error("a slice may have lost writes", "buffer", p.ID, "drive", p.Slices[index].Drive, "error", err)
			m.writeFailed.Store(new(time.Now()))
		}
		failing = err != nil
	}
}

// WriteFailed is part of backend.Gauge.
func (b *Backend) WriteFailed(id model.ID) time.Time {
	if m, has := b.monitors.Load(id); has {
		if at := m.(*monitor).writeFailed.Load(); at != nil {
			return *at
		}
	}
	return time.Time{}
}

func (p part) flush(index int) error {
	// Unlike the mount point, this directory is there only while the slice is mounted.
	return files.FlushAll(p.chunkDir(index))
}
