package moosefs

import (
	"context"
	"slices"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

const (
	// trashPath is how the exports, and the list of sessions, name the trash.
	trashPath = "."
	// emptyEvery is the pace while the volume has room to spare.
	emptyEvery = 15 * time.Second
	// shrinkLimit bounds the truncating in one pass. The master frees the rest within a minute.
	shrinkLimit = 5 * time.Second
	// worthShrinking is the length below which truncating frees next to nothing.
	worthShrinking = 128 * model.KiB
)

// keepEmptyingTrash gives back the room of deleted files, until ctx ends.
func (m *monitor) keepEmptyingTrash(ctx context.Context) {
	for failures := (failureLog{task: "empty a buffer's trash"}); ctx.Err() == nil; wait.Sleep(ctx, pollEvery) {
		// Each connection starts a new tracker, since a master that restarts may forget claims.
		if err := m.emptyTrash(ctx, &failures); ctx.Err() == nil {
			failures.note(m.part.Load().ID, err)
		}
		m.releasing.Store(false)
	}
}

// emptyTrash returns when its connection fails.
func (m *monitor) emptyTrash(ctx context.Context, failures *failureLog) error {
	p := m.part.Load()
	conn, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer conn.close()
	var tracker trashTracker
	var looked, asked time.Time
	for ; ctx.Err() == nil; wait.Sleep(ctx, pollEvery/2) {
		sums, err := conn.totals()
		if err != nil {
			return err
		}
		askEvery := time.Duration(m.askEvery.Load())
		began := time.Now()
		if sums.trashFiles == 0 {
			m.releasing.Store(false)
		}
		canWait := askEvery == 0 && began.Sub(looked) < emptyEvery
		if sums.trashFiles == 0 || began.Before(looked) || canWait {
			continue
		}
		if conn.session == nil {
			if err := conn.logInToTrash(p.trashKey()); err != nil {
				return err
			}
		}
		view, err := m.part.Load().viewTrash(conn)
		if err != nil {
			return err
		}
		// Long lists keep the master busy, so they get at most a tenth of its time.
		looked = time.Now().Add(10 * time.Since(began))
		free, unconfirmed := tracker.update(view)
		m.releasing.Store(unconfirmed || len(free) > 0)
		if askEvery > 0 {
			if len(free) < len(view.files) && began.Sub(asked) > askEvery {
				asked = began
				m.round.Add(1)
			}
			if err := shrink(conn, free); err != nil {
				return err
			}
		}
		if err := conn.purge(free); err != nil {
			return err
		}
		failures.note(p.ID, nil)
	}
	return nil
}

// viewTrash also ends the sessions of hosts that have left the volume without logging
// out. The master would otherwise keep the files that they claimed.
func (p part) viewTrash(conn *master) (v trashView, err error) {
	v.files, err = conn.trash()
	if err != nil {
		return v, err
	}
	sessions, err := conn.sessions()
	if err != nil {
		return v, err
	}
	peers := p.Peers.List()
	for _, s := range sessions {
		switch {
		case !s.connected && !slices.Contains(peers, s.address.String()):
			if err := conn.endSession(s.id); err != nil {
				return v, err
			}
		case s.connected || s.claims > 0: // the others were killed, like the client that made the top directories
			v.sessions = append(v.sessions, s.id)
		}
	}
	v.claims, err = conn.claims()
	v.at = time.Now()
	return v, err
}

// shrink cuts each chunk of the files down to one byte, which its chunkserver does at once.
// Chunks that are merely dropped wait for the master's next sweep.
func shrink(conn *master, files []inode) error {
	deadline := time.Now().Add(shrinkLimit)
	for _, file := range files {
		length, err := conn.deletedLength(file)
		cut := false
		for more := length >= worthShrinking; more && err == nil && length > 0 && time.Now().Before(deadline); {
			length = (length - 1) / chunkSize * chunkSize
			more, err = conn.truncateDeleted(file, length+1)
			cut = true
		}
		if cut && err == nil { // a client that had looked it up can still open it, and would find it short
			err = conn.purge([]inode{file})
		}
		if err != nil || time.Now().After(deadline) {
			return err
		}
	}
	return nil
}
