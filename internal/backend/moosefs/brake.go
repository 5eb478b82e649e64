package moosefs

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wait"
)

const (
	// chunkSize is also the free room at which the master stops choosing a chunkserver.
	chunkSize = 64 * buffer.MiB
	// fastestDrive, in bytes a second, sets how often a slice must be looked at.
	fastestDrive = 4 * buffer.GiB
	// A braked chunkserver runs in short bursts, in which it measures its room and reports it.
	brakeBursts = 6
	brakePause  = 500 * time.Millisecond
	brakeBurst  = 10 * time.Millisecond
)

// guardSlice slows a chunkserver down when one of its slices becomes full.
//
// The master hears of that up to two seconds late, and sends new chunks until then.
// A write that finds no free block leaves its chunk unreadable.
func (p part) guardSlice(ctx context.Context, c chunkserver, index int) {
	p.signal(c, unix.SIGCONT) // an earlier dacd may have died while braking
	limit := chunkSize
	for first := true; ctx.Err() == nil; first = false {
		free, err := freeRoom(p.chunkDir(index))
		shown := free - p.hidden(index)
		switch {
		case err != nil:
			wait.Sleep(ctx, time.Second) // the chunkserver reports a failed drive
			continue
		case shown >= chunkSize:
			limit = chunkSize
		case shown < limit:
			if !first {
				p.brake(ctx, c)
			}
			limit = shown - chunkSize
		}
		soonest := time.Duration(float64(shown-limit) / float64(fastestDrive) * float64(time.Second))
		wait.Sleep(ctx, min(max(soonest, 20*time.Millisecond), time.Second))
	}
}

func (p part) brake(ctx context.Context, c chunkserver) {
	slog.Info("a slice is full; slowing its chunkserver for a moment", "buffer", p.ID, "port", c.Port)
	for range brakeBursts {
		p.signal(c, unix.SIGSTOP)
		wait.Sleep(ctx, brakePause)
		p.signal(c, unix.SIGCONT)
		wait.Sleep(ctx, brakeBurst)
	}
}

// signal finds a chunkserver by the lock that it holds. If none runs, there is nothing to do.
func (p part) signal(c chunkserver, signal unix.Signal) {
	file, err := os.Open(filepath.Join(p.chunkserverDir(c), ".mfschunkserver.lock"))
	if err != nil {
		return
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK && lock.Pid > 1 {
		_ = unix.Kill(int(lock.Pid), signal)
	}
}
