package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	slotPrefix = "slot-"
	// slotOverhead is what MooseFS takes for the smallest file.
	slotOverhead = 72 << 10
	// crowdedLimit is how long a fetch waits for open files to close, or for dirty ones to be saved.
	crowdedLimit = 30 * time.Second
)

// budget returns how much fetches may use. It leaves room for writes,
// which go straight to the buffer and so cannot wait for an eviction.
func (s *Server) budget() int64 {
	if s.ReadOnly {
		return int64(s.Capacity) / 10 * 9
	}
	return int64(s.Capacity) / 4 * 3
}

// charge counts a slot of a size. The caller holds mu.
func (s *Server) charge(f *file, size int64) {
	cost := size + slotOverhead
	s.used += cost - f.cost
	f.cost = cost
}

func (s *Server) remeasure(f *file) {
	if size, _, err := FreshStat(unix.AT_FDCWD, s.slotPath(f.Slot)); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.active[f] {
			s.charge(f, size)
		}
	}
}

// evict frees idle files until so much more fits, and returns those that had slots. The caller holds mu.
func (s *Server) evict(more int64) (victims []*file) {
	for first := s.idle.Front(); first != nil; first = s.idle.Front() {
		f := first.Value.(*file)
		if !f.Detached && s.used+more <= s.budget() {
			break
		}
		s.idle.Remove(first)
		f.place = nil
		s.detach(f)
		if f.Slot != "" {
			s.used -= f.cost
			victims = append(victims, f)
		}
	}
	return victims
}

// giveSlot writes over an evicted file where it can, because MooseFS gives freed room back only after minutes.
func (s *Server) giveSlot(ctx context.Context, f *file, size int64) error {
	if size+slotOverhead > int64(s.Capacity) {
		return unix.EFBIG
	}
	s.mu.Lock()
	if f.Slot != "" { // an earlier fetch has failed
		s.charge(f, size)
		s.mu.Unlock()
		return os.Truncate(s.slotPath(f.Slot), size)
	}
	victims, err := s.makeRoom(ctx, size+slotOverhead)
	if err == nil {
		s.charge(f, size)
		if len(victims) > 0 && size > 0 {
			largest := slices.MaxFunc(victims, func(a, b *file) int { return cmp.Compare(a.cost, b.cost) })
			f.Slot = largest.Slot
			victims = slices.DeleteFunc(victims, func(v *file) bool { return v == largest })
		} else if last := len(s.spare) - 1; last >= 0 {
			f.Slot, s.spare = s.spare[last], s.spare[:last]
		} else {
			s.slotsMade++
			f.Slot = fmt.Sprintf("%s%s-%d", slotPrefix, s.run, s.slotsMade)
		}
	}
	s.mu.Unlock()
	s.empty(victims)
	if err != nil {
		return err
	}
	slot, err := os.OpenFile(s.slotPath(f.Slot), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return slot.Close()
}

// makeRoom evicts and waits until more bytes fit. They may exceed the budget, but never the capacity. The caller holds mu.
func (s *Server) makeRoom(ctx context.Context, more int64) (victims []*file, _ error) {
	victims = s.evict(more)
	least, since := s.used, time.Now()
	for s.used+more > int64(s.Capacity) {
		if saving := len(s.saves) > 0; saving || s.used < least {
			least, since = s.used, time.Now()
		}
		if ctx.Err() != nil || time.Since(since) > crowdedLimit {
			return victims, errors.Join(unix.ENOSPC, ctx.Err())
		}
		s.changed.Wait() // watchRoom wakes it often
		victims = append(victims, s.evict(more)...)
	}
	return victims, nil
}

// empty truncates evicted slots and keeps them as spares, since a file costs less to use again than to make.
func (s *Server) empty(victims []*file) {
	for _, f := range victims {
		if os.Truncate(s.slotPath(f.Slot), 0) == nil {
			s.mu.Lock()
			s.spare = append(s.spare, f.Slot)
			s.mu.Unlock()
		}
	}
}

// watchRoom follows files that are being written, and evicts ahead of them.
func (s *Server) watchRoom() {
	var growing []*file
	s.mu.Lock()
	for f := range s.active {
		if f.writers > 0 && f.filled {
			growing = append(growing, f)
		}
	}
	s.mu.Unlock()
	for _, f := range growing {
		s.remeasure(f)
	}
	s.mu.Lock()
	var victims []*file
	// A file that was fetched past the budget stays, unless writers need the room.
	if len(growing) > 0 || s.idle.Len() > 1 {
		victims = s.evict(0)
	}
	s.changed.Broadcast()
	s.mu.Unlock()
	s.empty(victims)
}
