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
	// A helper that hands back so many shares in a row gets none for a while.
	failuresInARow = 8
	benchTime      = 30 * time.Second
	// stuckLimit is how long a helper may hold shares and do nothing, as when its mount hangs.
	stuckLimit = 2 * time.Minute
)

// A helper is one shift of another host, as the leader sees it. The crew's lock guards it.
type helper struct {
	member
	host, shift    string
	sent, received int64
	clock          time.Duration
	// heard is when clock came, and advanced when steps last changed.
	heard, advanced time.Time
	steps, partial  int64
	// dismissed means that it is sent nothing more, and is waiting out its lease.
	dismissed    bool
	failures     int
	benchedUntil time.Time
	unsent       []share
	// waiting is nil once its shares have been taken back.
	waiting map[int64]chan receipt
}

func (h *helper) available() bool {
	return !h.dismissed && (h.failures < failuresInARow || time.Now().After(h.benchedUntil) && h.files == 0)
}

// A leader deals shares to helpers, and takes back those of any that drop out.
type leader struct {
	*copier
	run    string
	lease  time.Duration
	news   wake.Signal
	lastID int64
}

func (c *copier) newLeader() *leader {
	return &leader{copier: c, run: rand.Text(), lease: cmp.Or(c.Post.Lease, defaultLease), news: wake.New()}
}

// delegate returns when the share is done, or the helper can no longer be working on it, or the copy stops.
func (l *leader) delegate(h *helper, s share, from, to string) receipt {
	s.From, s.To = []byte(l.Post.Export(from)), []byte(l.Post.Export(to))
	answer := make(chan receipt, 1)
	l.crew.mu.Lock()
	if h.dismissed {
		answer <- receipt{}
	} else {
		l.lastID++
		if len(h.waiting) == 0 {
			h.advanced = time.Now()
		}
		s.ID = l.lastID
		h.unsent, h.waiting[s.ID] = append(h.unsent, s), answer
	}
	l.crew.mu.Unlock()
	l.news.Set()
	select {
	case r := <-answer:
		if r.Done {
			l.tally.helped(h.host, cmp.Or(s.Length, s.Version.Size))
		}
		return r
	case <-l.ctx.Done():
		return receipt{}
	}
}

func (l *leader) lead() {
	beat := time.NewTicker(l.lease / beatsInLease)
	defer beat.Stop()
	// Looking often at first spares a large copy most of a beat on one host.
	for glance := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-l.ctx.Done():
			return
		case letter := <-l.Post.Inbox:
			if m, ok := readLetter(letter); ok && m.Run == l.run {
				l.crew.change(func() { l.hear(letter.Peer, m) })
			}
		case <-l.news:
			l.write(false)
		case <-glance:
			if l.wantsHelp() {
				glance = nil
				l.Post.send("", message{Run: l.run})
			}
		case <-beat.C:
			l.crew.change(l.review)
			l.write(true)
			if glance == nil {
				l.Post.send("", message{Run: l.run})
			}
		}
	}
}

func (l *leader) wantsHelp() bool {
	t := &l.tally
	return t.foundBytes.Load()-t.bytes.Load() >= helpBytes || t.foundFiles.Load()-t.files.Load() >= helpFiles || time.Since(l.started) >= helpAfter
}

func (l *leader) hear(host string, m message) {
	h := l.crew.helpers[host]
	if m.Number == 1 && (h == nil || h.shift != m.Shift) {
		if h != nil {
			l.takeBack(h) // a host starts a shift only when its last has ended
		}
		h = &helper{host: host, shift: m.Shift, waiting: map[int64]chan receipt{}}
		h.member, l.crew.helpers[host] = member{newWindow(), h}, h
	}
	if h == nil || h.shift != m.Shift || h.dismissed {
		return
	}
	h.received++
	if m.Number != h.received {
		h.dismissed = true
		return
	}
	h.clock, h.heard = m.Clock, time.Now()
	if m.Steps != h.steps {
		h.steps, h.advanced = m.Steps, h.heard
		l.tally.step()
	}
	l.tally.partial.Add(m.Partial - h.partial)
	h.partial = m.Partial
	for _, r := range m.Receipts {
		if answer := h.waiting[r.ID]; answer != nil {
			answer <- r
			delete(h.waiting, r.ID)
		}
		h.failures++
		if r.Done {
			h.failures = 0
		}
		h.benchedUntil = h.heard.Add(benchTime)
	}
}

// review dismisses the helpers that are stuck, and takes back the shares of those whose lease is well over.
func (l *leader) review() {
	limit := stuckLimit
	if l.StallLimit > 0 {
		limit = min(limit, l.StallLimit/2)
	}
	for _, h := range maps.Clone(l.crew.helpers) {
		h.dismissed = h.dismissed || len(h.waiting) > 0 && time.Since(h.advanced) > limit
		silence := time.Since(h.heard)
		if silence > l.lease+l.lease/4 {
			l.takeBack(h)
		}
		if len(h.waiting) > 0 && (h.dismissed || silence > l.lease/4) {
			l.tally.step() // waiting out a lease is no stall
		}
	}
}

func (l *leader) takeBack(h *helper) {
	for _, answer := range h.waiting {
		answer <- receipt{cutOff: true}
	}
	l.tally.partial.Add(-h.partial)
	h.dismissed, h.waiting = true, nil
	delete(l.crew.helpers, h.host)
}

// write sends the new shares, or a letter to every helper.
func (l *leader) write(toAll bool) {
	letters := map[string]message{}
	l.crew.mu.Lock()
	for _, h := range l.crew.helpers {
		if !h.dismissed && (toAll || len(h.unsent) > 0) {
			h.sent++
			letters[h.host] = message{
				Run: l.run, Shift: h.shift, Number: h.sent, Clock: h.clock,
				Shares: h.unsent, Rate: l.crew.rateOf(&h.member, l.rateLimit()), Verify: l.Verify,
			}
			h.unsent = nil
		}
	}
	l.crew.mu.Unlock()
	for host, m := range letters {
		l.Post.send(host, m)
	}
}

// copyAnywhere makes one attempt at a file, on whichever host has room.
func (w worker) copyAnywhere(o *output) error {
	if !w.shared || w.splits(o.status.size) {
		return w.copyFile(o)
	}
	if err := w.settle(o); err != nil {
		return err
	}
	t, err := w.crew.take(o.status.size, o.status.size == 0)
	if err != nil {
		return err
	}
	return w.crew.run(t, o.status.size, func(h *helper) bool { return w.copyOn(h, o) }, func() error { return w.copyFile(o) })
}

// copyOn has a helper write o. Helpers neither remove nor rename, so one that is late can undo nothing.
func (w worker) copyOn(h *helper, o *output) bool {
	o.written = w.nameToWrite(o)
	if o.seen != nil && o.written == o.name {
		_ = unlinkAt(w.to, o.name) // if it stays, the helper hands the file back
	}
	whole := share{Version: o.status.version(), Name: []byte(o.name), Setting: o.setting, Inbound: o.tree.inbound}
	r := w.leader.delegate(h, whole, o.dir.sourceOf(o.entry), join(o.dir.path, o.written))
	if r.Done {
		// Seeing the same file proves that both hosts have the same storage.
		copied, err := statAt(w.to, o.written, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && copied.number == r.Inode && copied.size == o.status.size {
			o.copied, o.counted, o.durable = copied, copied.size, true
			o.digest, o.warnings, o.hasACL = r.Digest, r.Warnings, r.HasACL
			w.tally.bytes.Add(o.counted)
			return true
		}
	}
	if w.stopped() && o.dir.hidden != nil {
		o.dir.hidden.spoiled.Store(true) // the helper may yet make its file
	}
	w.discard(o)
	return false
}
