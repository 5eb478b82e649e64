package mover

import (
	"cmp"
	"crypto/rand"
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wake"
)

const (
	// A copy calls for help, which costs each helper a mount, once it has found this much or lasted this long.
	helpBytes = 16 << 20
	helpFiles = 2000
	helpAfter = 2 * time.Second
	// A helper that fails so many parts in a row gets none for failurePause.
	failuresInARow = 8
	failurePause   = 30 * time.Second
	// stuckLimit is how long a helper may hold parts and do nothing, as when its mount hangs.
	stuckLimit = 2 * time.Minute
)

// A helper is one session of another host, as the leader sees it. The dispatcher's lock guards it.
type helper struct {
	copyHost
	host, session  string
	sent, received int64
	clock          time.Duration
	// lastMessage is when clock arrived, and lastStep is when steps last changed.
	lastMessage, lastStep time.Time
	steps, partial        int64
	// dropped means that it is sent nothing more, and is waiting out its lease.
	dropped     bool
	failures    int
	pausedUntil time.Time
	unsent      []part
	// waiting is nil once its parts have been taken back.
	waiting map[int64]chan partResult
}

func (h *helper) available() bool {
	if h.dropped {
		return false
	}
	// After its pause, a helper that keeps failing gets one part at a time.
	return h.failures < failuresInARow || (time.Now().After(h.pausedUntil) && h.files == 0)
}

// A leader assigns parts to helpers, and takes back those of any that drop out.
type leader struct {
	*copier
	run      string
	lease    time.Duration
	hasParts wake.Signal
	lastID   int64
}

func (c *copier) newLeader() *leader {
	return &leader{copier: c, run: rand.Text(), lease: cmp.Or(c.Peers.Lease, defaultLease), hasParts: wake.New()}
}

// delegate returns when the part is done, or the helper can no longer be working on it, or the copy stops.
func (l *leader) delegate(h *helper, s part, from, to string) partResult {
	s.From, s.To = []byte(l.Peers.Export(from)), []byte(l.Peers.Export(to))
	answer := make(chan partResult, 1)
	l.dispatcher.mu.Lock()
	if h.dropped {
		answer <- partResult{}
	} else {
		l.lastID++
		if len(h.waiting) == 0 {
			h.lastStep = time.Now()
		}
		s.ID = l.lastID
		h.unsent = append(h.unsent, s)
		h.waiting[s.ID] = answer
	}
	if worthSending(len(h.unsent), len(h.waiting)) {
		l.hasParts.Set()
	} else if len(h.unsent) == 1 {
		time.AfterFunc(gatherLimit, l.hasParts.Set)
	}
	l.dispatcher.mu.Unlock()
	select {
	case r := <-answer:
		if r.Done {
			l.tally.helped(h.host, cmp.Or(s.Length, s.Version.Size))
		}
		return r
	case <-l.ctx.Done():
		return partResult{}
	}
}

func (l *leader) lead() {
	heartbeat := time.NewTicker(l.lease / heartbeatsInLease)
	defer heartbeat.Stop()
	// Until it has called for help it checks often, so that a large copy does not wait for a heartbeat to get it.
	for poll := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-l.ctx.Done():
			return
		case received := <-l.Peers.Inbox:
			if m, ok := decodeMessage(received); ok && m.Run == l.run {
				l.dispatcher.change(func() { l.receive(received.Peer, m) })
			}
		case <-l.hasParts:
			l.send(false)
		case <-poll:
			if l.wantsHelp() {
				poll = nil
				l.Peers.send("", message{Run: l.run})
			}
		case <-heartbeat.C:
			l.dispatcher.change(l.dropFailedHelpers)
			l.send(true)
			if poll == nil {
				l.Peers.send("", message{Run: l.run})
			}
		}
	}
}

func (l *leader) wantsHelp() bool {
	t := &l.tally
	bytesLeft := t.foundBytes.Load() - t.bytes.Load()
	filesLeft := t.foundFiles.Load() - t.files.Load()
	return bytesLeft >= helpBytes || filesLeft >= helpFiles || time.Since(l.started) >= helpAfter
}

// receive takes a helper's message. The caller holds the dispatcher's lock.
func (l *leader) receive(host string, m message) {
	h := l.dispatcher.helpers[host]
	if m.Number == 1 && (h == nil || h.session != m.Session) {
		if h != nil {
			l.takeBack(h) // a host starts a session only when its last has ended
		}
		h = &helper{host: host, session: m.Session, waiting: map[int64]chan partResult{}}
		h.copyHost = copyHost{newWindow(), h}
		l.dispatcher.helpers[host] = h
	}
	if h == nil || h.session != m.Session || h.dropped {
		return
	}
	h.received++
	if m.Number != h.received {
		h.dropped = true
		return
	}
	h.clock = m.Clock
	h.lastMessage = time.Now()
	if m.Steps != h.steps {
		h.steps = m.Steps
		h.lastStep = h.lastMessage
		l.tally.step()
	}
	l.tally.partial.Add(m.Partial - h.partial)
	h.partial = m.Partial
	for _, r := range m.Results {
		if answer := h.waiting[r.ID]; answer != nil {
			answer <- r
			delete(h.waiting, r.ID)
		}
		h.failures++
		if r.Done {
			h.failures = 0
		}
		h.pausedUntil = h.lastMessage.Add(failurePause)
	}
}

// dropFailedHelpers drops the helpers that are stuck, and takes back the parts of those whose lease is well over.
func (l *leader) dropFailedHelpers() {
	limit := stuckLimit
	if l.StallLimit > 0 {
		limit = min(limit, l.StallLimit/2)
	}
	for _, h := range maps.Clone(l.dispatcher.helpers) {
		if len(h.waiting) > 0 && time.Since(h.lastStep) > limit {
			h.dropped = true
		}
		silence := time.Since(h.lastMessage)
		if silence > l.lease+l.lease/4 {
			l.takeBack(h)
		}
		if len(h.waiting) > 0 && (h.dropped || silence > l.lease/4) {
			l.tally.step() // waiting out a lease is no stall
		}
	}
}

func (l *leader) takeBack(h *helper) {
	for _, answer := range h.waiting {
		answer <- partResult{cutOff: true}
	}
	l.tally.partial.Add(-h.partial)
	h.dropped = true
	h.waiting = nil
	delete(l.dispatcher.helpers, h.host)
}

// send gives helpers their new parts. With toAll, those that have none get a heartbeat.
func (l *leader) send(toAll bool) {
	messages := map[string]message{}
	l.dispatcher.mu.Lock()
	for _, h := range l.dispatcher.helpers {
		if !h.dropped && (toAll || len(h.unsent) > 0) {
			h.sent++
			messages[h.host] = message{
				Run: l.run, Session: h.session, Number: h.sent, Clock: h.clock,
				Parts: h.unsent, Rate: l.dispatcher.rateOf(&h.copyHost, l.rateLimit()), Verify: l.Verify,
			}
			h.unsent = nil
		}
	}
	l.dispatcher.mu.Unlock()
	for host, m := range messages {
		l.Peers.send(host, m)
	}
}

// copyAnywhere makes one attempt at a file, on whichever host has room.
func (w worker) copyAnywhere(o *output) error {
	if w.member != nil {
		return w.writeMember(o)
	}
	if o.tree.packed != nil {
		return w.writeArchive(o)
	}
	if !w.remote || w.splits(o.status.size) {
		return w.copyFile(o)
	}
	if err := w.awaitSettledSource(o); err != nil {
		return err
	}
	t, err := w.dispatcher.take(o.status.size, o.status.size == 0)
	if err != nil {
		return err
	}
	return w.dispatcher.run(t, o.status.size, func(h *helper) bool { return w.copyOn(h, o) }, func() error { return w.copyFile(o) })
}

// copyOn has a helper write o. Helpers neither remove nor rename, so one that is late can undo nothing.
func (w worker) copyOn(h *helper, o *output) bool {
	o.written = w.nameToWrite(o)
	if o.seen != nil && o.written == o.name {
		_ = unlinkAt(w.to, o.name) // if it stays, the helper fails and this host takes over
	}
	whole := part{Version: o.status.version(), Name: []byte(o.name), RightsContext: o.rightsContext, Inbound: o.tree.inbound}
	whole.Bare = o.status.bare
	r := w.leader.delegate(h, whole, o.dir.sourceOf(o.entry), join(o.dir.path, o.written))
	if r.Done {
		// Seeing the same file proves that both hosts have the same storage.
		copied, err := statAt(w.to, o.written, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && copied.number == r.Inode && copied.size == o.status.size {
			o.copied = copied
			o.counted = copied.size
			o.durable = true
			o.closed = true
			o.digest, o.warnings, o.hasACL = r.Digest, r.Warnings, r.HasACL
			w.tally.bytes.Add(o.counted)
			return true
		}
	}
	if w.stopped() && o.dir.hidden != nil {
		o.dir.hidden.hasPartialFile.Store(true) // the helper may yet make its file
	}
	w.discard(o)
	return false
}
