package mover

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wake"
)

// Help copies the parts that another host's Copy assigns to this one, until ctx ends.
func Help(ctx context.Context, peers *Peers) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-peers.Inbox:
			if m, ok := decodeMessage(received); ok && m.Session == "" {
				newSession(peers, m.Run).work(ctx)
			}
		}
	}
}

// A session is a helper's side of an exchange with a leader.
type session struct {
	*copier
	run, id        string
	lease          time.Duration
	sent, received int64
	hasResults     wake.Signal

	mu      sync.Mutex
	results []partResult
	// unreported counts the parts whose results have not been sent.
	unreported int
}

func newSession(peers *Peers, run string) *session {
	// With a RoundTrip it makes digests, which the leader may need.
	c := &copier{
		Options: Options{Peers: peers, RoundTrip: &RoundTrip{}},
		started: time.Now(), user: currentUser(), journal: &journal{}, helping: true,
	}
	return &session{copier: c, run: run, id: rand.Text(), lease: cmp.Or(peers.Lease, defaultLease), hasResults: wake.New()}
}

// work returns when the session is over and, unless ctx has ended, none of its calls is still running.
func (s *session) work(ctx context.Context) {
	var stop context.CancelFunc
	s.ctx, stop = context.WithCancel(ctx)
	s.leaseEnd.Store(int64(s.lease))
	heartbeat := time.NewTicker(s.lease / heartbeatsInLease)
	defer heartbeat.Stop()
	for s.report(); !s.stopped(); {
		select {
		case <-ctx.Done():
		case received := <-s.Peers.Inbox:
			if m, ok := decodeMessage(received); ok && !s.receive(m) {
				stop()
			}
		case <-s.hasResults:
			s.report()
		case <-heartbeat.C:
			s.report()
		}
	}
	stop()
	ended := make(chan struct{})
	go func() {
		s.working.Wait()
		s.fileSystems.close()
		close(ended)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

// receive starts the parts in a message from the leader, and reports whether the session can go on.
func (s *session) receive(m message) bool {
	if m.Run != s.run || m.Session != s.id {
		return m.Run == s.run
	}
	s.received++
	if m.Number != s.received || s.stopped() {
		return false
	}
	s.leaseEnd.Store(int64(m.Clock + s.lease))
	s.throttle.set(m.Rate)
	if s.received == 1 {
		s.Verify = m.Verify
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unreported += len(m.Parts)
	for _, given := range m.Parts {
		s.working.Go(func() {
			r, err := s.copyPart(given)
			r.ID = given.ID
			r.Done = err == nil
			s.tally.step()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.results = append(s.results, r)
			if worthSending(len(s.results), s.unreported) {
				s.hasResults.Set()
			} else if len(s.results) == 1 {
				time.AfterFunc(gatherLimit, s.hasResults.Set)
			}
		})
	}
	return true
}

// report sends the new results. With none, its message is the heartbeat.
func (s *session) report() {
	s.mu.Lock()
	results := s.results
	s.results = nil
	s.unreported -= len(results)
	s.mu.Unlock()
	s.sent++
	s.Peers.send("", message{
		Run: s.run, Session: s.id, Number: s.sent, Clock: time.Since(s.started),
		Results: results, Steps: s.tally.steps.Load(), Partial: s.tally.bytes.Load(),
	})
}

// copyPart writes and flushes one part.
func (s *session) copyPart(given part) (r partResult, _ error) {
	source, sourceErr := s.Peers.Import(string(given.From))
	path, pathErr := s.Peers.Import(string(given.To))
	if err := errors.Join(sourceErr, pathErr); err != nil {
		return r, err
	}
	o := &output{
		entry: entry{source: source, name: filepath.Base(path), tree: &tree{inbound: given.Inbound}},
		dir:   &directory{path: filepath.Dir(path), final: filepath.Dir(path)},
	}
	defer func() { s.tally.bytes.Add(-o.counted) }() // the leader counts it from now on
	from, err := openAt(unix.AT_FDCWD, source, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return r, err
	}
	defer unix.Close(from)
	o.status, err = fstat(from)
	if err != nil || o.status.version() != given.Version {
		return r, errChanged
	}
	if given.Length > 0 {
		err := s.copyPiece(o, from, given)
		return partResult{Inode: given.Inode, Digest: o.digest}, err
	}
	o.status.bare = given.Bare
	o.assignedName = o.name
	o.name = string(given.Name)
	o.rightsContext = given.RightsContext
	w := worker{copier: s.copier}
	w.to, err = openDirectory(o.dir.path, unix.O_PATH)
	if err != nil {
		return r, err
	}
	defer unix.Close(w.to)
	device, err := deviceOf(w.to)
	if err != nil {
		return r, err
	}
	o.dir.fileSystem = s.fileSystems.of(device, o.dir.path)
	if err := w.writeFile(o, from); err != nil {
		return r, err
	}
	if now, err := fstat(from); err != nil || !now.sameVersion(o.status) {
		return r, errChanged
	}
	return partResult{Inode: o.copied.number, Digest: o.digest, Warnings: o.warnings, HasACL: o.hasACL}, nil
}

// copyPiece leaves it to the leader to see, at the file's end, whether the source has changed.
func (s *session) copyPiece(o *output, from int, given part) error {
	to, err := openAt(unix.AT_FDCWD, o.final(), s.accessMode()|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	o.copied, err = fstat(to)
	if err == nil && o.copied.number != given.Inode {
		err = errChanged
	}
	if err == nil {
		o.dir.fileSystem = s.fileSystems.of(o.copied.device, o.dir.path)
		st := s.newDataCopy(o, from, to)
		err = st.copyFlushed(from, span{given.Offset, given.Offset + given.Length})
		st.end()
		o.digest = st.sum.Load()
	}
	// Unless the time is set here too, MooseFS's client reports the time of its writes
	// seconds later, which replaces the one that the leader has set.
	if err == nil {
		err = new(warnings).tolerate("time", setTime(to, o.status.mtime))
	}
	return errors.Join(err, unix.Close(to))
}
