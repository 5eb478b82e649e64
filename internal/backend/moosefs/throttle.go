package moosefs

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

const (
	// chunkSize is also the free room at which the master stops choosing a chunkserver.
	chunkSize = 64 * model.MiB
	// fastestDrive, in bytes a second, sets how often a slice must be looked at.
	fastestDrive = 4 * model.GiB
	// A throttled chunkserver runs in short bursts, in which it measures its room and reports it.
	throttleBursts = 6
	throttlePause  = 500 * time.Millisecond
	throttleBurst  = 10 * time.Millisecond
	// floor is the free room at which a slice's margin counts as used up. It exceeds
	// logAhead, so that chunks do not take the ballast that is then given up for the master.
	floor = 24 * model.MiB
	// haltTime lets the master start refusing, and clients then give up on their connections,
	// which takes 2 s. The master itself gives up on a chunkserver after 10 s.
	haltTime = 5 * time.Second
)

// guardSlice keeps writes from finding a slice without a free block, after which their chunks need repair.
//
// The master hears up to two seconds late that a slice is full, and sends new chunks until
// then, so a chunkserver that would not last so long is slowed down. The master never stops chunks
// from growing where they lie, so if they use up the margin, it is halted, and the first slice's host is told.
func (m *monitor) guardSlice(c chunkserver, index int) {
	ctx, p := m.life, m.part.Load()
	p.signal(c, unix.SIGCONT) // an earlier dacd may have died while it had the chunkserver stopped
	limit := chunkSize
	lowest := floor
	var rate fillRate
	for first := true; ctx.Err() == nil; first = false {
		if latest := m.part.Load(); index < len(latest.Slices) {
			p = latest // a handover stretches the slice, and its margin
		}
		free, err := freeRoom(p.chunkDir(index))
		if err != nil {
			wait.Sleep(ctx, time.Second) // the chunkserver reports a failed drive
			continue
		}
		shown := free - p.hidden(index)
		perSecond := rate.update(free, time.Now())
		switch {
		case first && shown < limit:
			limit = shown - chunkSize
			lowest = min(floor, free-noticeable)
		case free < lowest:
			p.halt(ctx, c)
			// Writes that were under way still land, and are no new overrun.
			wait.Sleep(ctx, 100*time.Millisecond)
			free, _ = freeRoom(p.chunkDir(index))
			lowest = free - noticeable
		case shown >= chunkSize:
			limit = chunkSize
		case shown < limit:
			if perSecond*model.Size(reportLag.Seconds()) > free-floor {
				p.throttle(ctx, c)
			}
			limit = shown - chunkSize
		}
		lowest = min(max(lowest, free-noticeable), floor)
		soonest := time.Duration(float64(min(shown-limit, free-lowest)) / float64(fastestDrive) * float64(time.Second))
		wait.Sleep(ctx, min(max(soonest, 20*time.Millisecond), time.Second))
	}
}

// A fillRate follows how fast a slice fills, over at most about half a second.
type fillRate struct {
	at   time.Time
	free model.Size
	last model.Size
}

// update returns bytes a second.
func (r *fillRate) update(free model.Size, now time.Time) model.Size {
	elapsed := now.Sub(r.at)
	current := model.Size(float64(r.free-free) / elapsed.Seconds())
	most := max(current, r.last)
	if elapsed > 250*time.Millisecond {
		*r = fillRate{now, free, current}
	}
	return most
}

func (p part) throttle(ctx context.Context, c chunkserver) {
	slog.Info("a slice is full; slowing its chunkserver for a moment", "buffer", p.ID, "port", c.Port)
	for range throttleBursts {
		p.signal(c, unix.SIGSTOP)
		wait.Sleep(ctx, throttlePause)
		p.signal(c, unix.SIGCONT)
		wait.Sleep(ctx, throttleBurst)
	}
}

func (p part) halt(ctx context.Context, c chunkserver) {
	p.signal(c, unix.SIGSTOP)
	defer p.signal(c, unix.SIGCONT)
	ctx, cancel := context.WithTimeout(ctx, haltTime)
	defer cancel()
	_ = p.addDummy(ctx, overrunDummy) // if the master is down, no write can start anyway
	<-ctx.Done()
}

// signal does nothing if no chunkserver runs.
func (p part) signal(c chunkserver, signal unix.Signal) {
	if pid := p.pidOf(c); pid > 1 {
		_ = unix.Kill(pid, signal)
	}
}

// pidOf finds a chunkserver by the lock that it holds, or returns 0.
func (p part) pidOf(c chunkserver) int {
	file, err := os.Open(filepath.Join(p.chunkserverDir(c), ".mfschunkserver.lock"))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}
