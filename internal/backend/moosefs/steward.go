package moosefs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wait"
)

const (
	// tendEvery is as often as a master's figures change.
	tendEvery = time.Second
	// peekEvery is the pace while clients are kept waiting.
	peekEvery = 200 * time.Millisecond
	// rejoinLimit is how long a master without room stays closed for missing chunkservers.
	rejoinLimit = time.Minute
	// warnAfter is more failures in a row than a master's start causes.
	warnAfter = 10
)

// A steward sees to it that a volume says "no space" when it is full, and only then.
type steward struct {
	part atomic.Pointer[part]
	life context.Context
	stop context.CancelFunc
	// flushers hold their slices open.
	flushers sync.WaitGroup
	// guarded counts the slices, from the first, that appoint has dealt with.
	guarded int
	// closedSince is zero unless the master was closed at the last look.
	closedSince time.Time
}

// appoint puts a volume's first count slices, and its master, in the care of its
// steward on this host. The caller holds the volume.
func (b *Backend) appoint(p part, count int) {
	found, has := b.stewards.LoadOrStore(p.ID, &steward{})
	s := found.(*steward)
	s.part.Store(&p)
	if !has {
		s.life, s.stop = context.WithCancel(context.Background())
		if p.leads() {
			go s.run(s.life, b)
		}
	}
	for _, c := range p.ownChunkservers(count) {
		for _, i := range c.indexes {
			if i >= s.guarded {
				go p.guardSlice(s.life, c, i)
				s.flushers.Go(func() { p.keepFlushing(s.life, i) })
			}
		}
	}
	s.guarded = max(s.guarded, count)
}

func (b *Backend) dismiss(id buffer.ID) {
	if s, has := b.stewards.LoadAndDelete(id); has {
		s.(*steward).stop()
		// One that a sick drive holds up will fail the unmount, after the daemons are stopped.
		_ = wait.Within(context.Background(), stopLimit, func() error { s.(*steward).flushers.Wait(); return nil })
	}
}

func (s *steward) run(ctx context.Context, b *Backend) {
	var failures int
	for ctx.Err() == nil {
		p := s.part.Load()
		err := b.whileHolding(ctx, p.dir, func() error { return errors.Join(p.shieldMetadata(), s.tend(ctx, *p)) })
		if failures++; err == nil {
			failures = 0
		} else if failures == warnAfter {
			slog.Warn("cannot look after a buffer's master", "buffer", p.ID, "error", err)
		}
		if s.closedSince.IsZero() {
			wait.Sleep(ctx, tendEvery)
		} else {
			wait.Sleep(ctx, peekEvery)
		}
	}
}

func (s *steward) tend(ctx context.Context, p part) error {
	// The volume is held meanwhile, so a master that hangs must not be waited for.
	ctx, cancel := context.WithTimeout(ctx, 2*tendEvery)
	defer cancel()
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return s.openWhenReady(ctx, p)
	}
	defer m.close()
	s.closedSince = time.Time{}
	return p.tendAbsentee(ctx, m)
}

// openWhenReady keeps clients from a master that has just started. Until its
// chunkservers are back, it would fail their writes for lack of space.
func (s *steward) openWhenReady(ctx context.Context, p part) error {
	m, err := dialMaster(ctx, net.JoinHostPort(loopback, strconv.Itoa(p.Port+clientPort)))
	if err != nil {
		s.closedSince = time.Time{}
		return errors.Join(err, p.mendChangeLog())
	}
	defer m.close()
	if s.closedSince.IsZero() {
		s.closedSince = time.Now()
	}
	_, free, err := m.room()
	if err == nil && (free > p.reserve() || p.checkChunkservers(m) == nil || time.Since(s.closedSince) > rejoinLimit) {
		return errors.Join(p.tendAbsentee(ctx, m), p.openMaster(ctx))
	}
	return err
}

// tendAbsentee keeps a chunkserver that never comes on the master's list, unless the volume is full.
//
// The master passes over a chunkserver unless it has 640MiB free for each chunk
// being written to it. If that leaves none, it answers "no space", however empty
// the volume is; but while a chunkserver is away, it answers "try again".
// Users learn that the volume is full from another test, against the reserve.
// Root is exempt from that one, and would try again for ever.
func (p part) tendAbsentee(ctx context.Context, m *master) error {
	absentee, err := netip.ParseAddrPort(masterAddress(p.Volume, metaloggerPort))
	if err != nil {
		return err
	}
	sizes, err := m.chunkserverSizes()
	if err != nil {
		return err
	}
	_, free, err := m.room()
	if _, listed := sizes[absentee.String()]; err != nil || listed == (free > 0) {
		return err
	}
	if free == 0 {
		return m.forgetChunkserver(absentee)
	}
	door, err := dialMaster(ctx, masterAddress(p.Volume, chunkserverPort))
	if err != nil {
		return err
	}
	defer door.close()
	if err := door.enrolChunkserver(absentee, p.serverKey()); err != nil {
		return fmt.Errorf("enrol the absent chunkserver: %w", err)
	}
	return nil
}
