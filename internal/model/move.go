package model

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// The limits on one buffer's moves.
const (
	MaxRunningMoves = 4
	// MaxOpenMoves bounds those that are not settled: waiting, running, deferred, or failed on the way out.
	MaxOpenMoves = 200
	// keptMoves is how many settled ones stay on record, and keptProblems how many of each one's problems.
	keptMoves    = 200
	keptProblems = 3
)

// A Move is a copy that the owner asks for while a buffer is in use.
type Move struct {
	ID int `json:"id"`
	// Key tells a repeated request from a new one.
	Key   string    `json:"key,omitempty"`
	Out   bool      `json:"out,omitempty"`
	Stage Stage     `json:"stage"`
	State MoveState `json:"state"`
	Asked time.Time `json:"asked"`
	Ended time.Time `json:"ended,omitzero"`
	// Umask is that of the process that asked for it, if that is known.
	Umask *fs.FileMode `json:"umask,omitempty"`
	// Error says why it failed or was cancelled.
	Error    string    `json:"error,omitempty"`
	Transfer *Transfer `json:"transfer,omitempty"`
}

// A MoveState is where a move stands.
type MoveState string

// The states.
const (
	MoveWaiting   MoveState = "waiting"
	MoveRunning   MoveState = "running"
	MoveDeferred  MoveState = "at-end"
	MoveDone      MoveState = "done"
	MoveFailed    MoveState = "failed"
	MoveCancelled MoveState = "cancelled"
)

// InFlight reports whether m will end by itself.
func (m *Move) InFlight() bool { return m.State == MoveWaiting || m.State == MoveRunning }

// Owed reports whether a job's stage-out, or a persistent buffer's expiry, must do m. One that has failed is repeated, lest its results be lost.
func (m *Move) Owed() bool { return m.State == MoveDeferred || m.Out && m.State == MoveFailed }

// End settles m.
func (m *Move) End(state MoveState, why string, now time.Time) {
	m.State, m.Error, m.Ended = state, why, now
}

// FindMove returns nil if b has no such move on record.
func (b *Buffer) FindMove(id int) *Move {
	if i := slices.IndexFunc(b.Moves, func(m *Move) bool { return m.ID == id }); i >= 0 {
		return b.Moves[i]
	}
	return nil
}

// AddMove numbers m and queues it, in place of any earlier one that it would repeat.
func (b *Buffer) AddMove(m *Move) error {
	m.ID = 1
	open := 0
	for _, old := range b.Moves {
		m.ID = old.ID + 1
		if old.InFlight() || old.Owed() {
			open++
		}
	}
	if open >= MaxOpenMoves {
		return fmt.Errorf("%s already has %d copies that are waiting, deferred or failed; wait for them, cancel some, or copy whole directories", b.Name, open)
	}
	for _, old := range b.Moves {
		if (old.State == MoveFailed && old.Out || old.State == MoveDeferred && m.State == MoveDeferred) && m.Out &&
			old.Stage.Central == m.Stage.Central && old.Stage.Buffer == m.Stage.Buffer {
			old.End(MoveCancelled, fmt.Sprint("copy ", m.ID, " takes its place"), m.Asked)
		}
	}
	excess := len(b.Moves) - open - keptMoves
	b.Moves = append(slices.DeleteFunc(b.Moves, func(old *Move) bool {
		settled := !old.InFlight() && !old.Owed()
		if settled {
			excess--
		}
		return settled && excess >= 0
	}), m)
	return nil
}

// RecordMove takes the mover's answer, and reports whether anything changed.
func (b *Buffer) RecordMove(id int, o Outcome, now time.Time) bool {
	m := b.FindMove(id)
	if m == nil || m.State != MoveRunning {
		return false
	}
	if m.Out {
		o = b.judge(o)
	}
	b.noteConflicts(o.Transfer, now)
	m.Transfer = o.Transfer
	if m.Transfer != nil {
		t := m.Transfer
		for _, problems := range []*[]Problem{&t.Failures, &t.Skipped, &t.Conflicts, &t.Warnings} {
			*problems = (*problems)[:min(len(*problems), keptProblems)]
		}
		t.Helpers = nil
	}
	if o.Error == "" {
		m.End(MoveDone, "", now)
	} else {
		b.failMove(m, o.Error, now)
	}
	return true
}

func (b *Buffer) failMove(m *Move, why string, now time.Time) {
	m.End(MoveFailed, why, now)
	if b.Persistent && m.Out && b.Want.Teardown {
		b.Want.Teardown, b.Dropped, b.Reason = false, nil, fmt.Sprintf("it was not destroyed, because copy %d out of it failed meanwhile", m.ID)
	}
}

// copied lists what background copies have made the same in the job's own buffer and on central storage.
func (b *Buffer) copied() (all []Copied) {
	for _, m := range b.Moves {
		if m.State == MoveDone && m.Stage.Buffer.Persistent == "" {
			until := m.Ended
			if m.Out {
				until = m.Asked // what was written since may have missed it
			}
			all = append(all, Copied{Path: m.Stage.Buffer.Path, Until: until})
		}
	}
	return all
}

// advanceMoves starts the moves that can run, and cancels those that have lost their point.
func (b *Buffer) advanceMoves(now time.Time) (moved bool) {
	var earlier []*Move
	running := 0
	for _, m := range b.Moves {
		jobIsOver := !b.Persistent && (b.Want.Detach || b.Want.Teardown)
		switch {
		case m.Owed() && b.Phase == Saved:
			m.End(MoveDone, "", now)
			moved = true
		case !m.InFlight():
		case b.Want.Drop != "" || !m.Out && (jobIsOver && m.Stage.Buffer.Persistent == "" || b.Persistent && b.Want.Teardown):
			m.End(MoveCancelled, "its buffer was ending", now)
			if m.Out {
				b.Dropped = append(b.Dropped, fmt.Sprintf("copy %d, %s to %s: not known to be whole when %s", m.ID, m.Stage.Buffer, m.Stage.Central, b.Want.Drop))
			}
			moved = true
		default:
			if m.State == MoveWaiting && running < MaxRunningMoves && !slices.ContainsFunc(earlier, m.follows) {
				m.State, moved = MoveRunning, true
			}
			earlier = append(earlier, m)
			if m.State == MoveRunning {
				running++
			}
		}
	}
	return moved
}

// follows reports whether m must wait for an earlier move, because one writes where the other reads or writes.
func (m *Move) follows(earlier *Move) bool {
	a, b := m.Stage, earlier.Stage
	return (m.Out || earlier.Out) && overlap(a.Central, b.Central) ||
		(!m.Out || !earlier.Out) && overlap(a.Buffer.String(), b.Buffer.String())
}

func overlap(a, b string) bool {
	a, b = strings.TrimSuffix(a, "/")+"/", strings.TrimSuffix(b, "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func (b *Buffer) moving() bool { return slices.ContainsFunc(b.Moves, (*Move).InFlight) }

// StagesOut returns the stage_out lines, and the moves that the stage-out owes.
func (b *Buffer) StagesOut() []Stage {
	stages := slices.Clip(b.Request.StageOut)
	for _, m := range b.Moves {
		if m.Owed() && (!b.Persistent || !b.HeldUntil.IsZero()) {
			stages = append(stages, m.Stage)
		}
	}
	return stages
}
