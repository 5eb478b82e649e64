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

// Help does the shares that another host's Copy deals to this one, until ctx ends.
func Help(ctx context.Context, post *Post) {
	for {
		select {
		case <-ctx.Done():
			return
		case letter := <-post.Inbox:
			if m, ok := readLetter(letter); ok && m.Shift == "" {
				newShift(post, m.Run).work(ctx)
			}
		}
	}
}

// A shift is a helper's side of an exchange with a leader.
type shift struct {
	*copier
	run, name      string
	lease          time.Duration
	sent, received int64
	news           wake.Signal

	mu       sync.Mutex
	receipts []receipt
}

func newShift(post *Post, run string) *shift {
	// With a RoundTrip it makes digests, which the leader may need.
	c := &copier{Options: Options{Post: post, RoundTrip: &RoundTrip{}}, started: time.Now(), user: currentUser(), journal: &journal{}, helping: true}
	return &shift{copier: c, run: run, name: rand.Text(), lease: cmp.Or(post.Lease, defaultLease), news: wake.New()}
}

// work returns when the shift is over and, unless ctx has ended, none of its calls is still running.
func (s *shift) work(ctx context.Context) {
	var stop context.CancelFunc
	s.ctx, stop = context.WithCancel(ctx)
	s.leaseEnd.Store(int64(s.lease))
	beat := time.NewTicker(s.lease / beatsInLease)
	defer beat.Stop()
	for s.write(); !s.stopped(); {
		select {
		case <-ctx.Done():
		case letter := <-s.Post.Inbox:
			if m, ok := readLetter(letter); ok && !s.hear(m) {
				stop()
			}
		case <-s.news:
			s.write()
		case <-beat.C:
			s.write()
		}
	}
	stop()
	ended := make(chan struct{})
	go func() {
		s.working.Wait()
		s.volumes.close()
		close(ended)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

// hear reports whether the shift can go on.
func (s *shift) hear(m message) bool {
	if m.Run != s.run || m.Shift != s.name {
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
	for _, given := range m.Shares {
		s.working.Go(func() {
			r, err := s.do(given)
			r.ID, r.Done = given.ID, err == nil
			s.tally.step()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.receipts = append(s.receipts, r)
			s.news.Set()
		})
	}
	return true
}

func (s *shift) write() {
	s.mu.Lock()
	receipts := s.receipts
	s.receipts = nil
	s.mu.Unlock()
	s.sent++
	s.Post.send("", message{
		Run: s.run, Shift: s.name, Number: s.sent, Clock: time.Since(s.started),
		Receipts: receipts, Steps: s.tally.steps.Load(), Partial: s.tally.bytes.Load(),
	})
}

// do makes a share durable.
func (s *shift) do(given share) (r receipt, _ error) {
	source, sourceErr := s.Post.Import(string(given.From))
	path, pathErr := s.Post.Import(string(given.To))
	if err := errors.Join(sourceErr, pathErr); err != nil {
		return r, err
	}
	o := &output{entry: entry{source: source, name: filepath.Base(path), tree: &tree{inbound: given.Inbound}}, dir: &directory{path: filepath.Dir(path), final: filepath.Dir(path)}}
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
		err := s.doPiece(o, from, given)
		return receipt{Inode: given.Inode, Digest: o.digest}, err
	}
	o.given, o.name, o.setting = o.name, string(given.Name), given.Setting
	w := worker{copier: s.copier}
	w.to, err = openDirectory(o.dir.path, unix.O_PATH)
	if err != nil {
		return r, err
	}
	defer unix.Close(w.to)
	if err := s.findVolume(o, w.to); err != nil {
		return r, err
	}
	if err := w.writeFile(o, from); err != nil {
		return r, err
	}
	if now, err := fstat(from); err != nil || !now.sameVersion(o.status) {
		return r, errChanged
	}
	return receipt{Inode: o.copied.number, Digest: o.digest, Warnings: o.warnings, HasACL: o.hasACL}, nil
}

func (s *shift) findVolume(o *output, fd int) (err error) {
	o.copied, err = fstat(fd)
	if err == nil {
		o.dir.volume = s.volumes.of(o.copied.device, o.dir.path)
	}
	return err
}

// doPiece leaves it to the leader to see, at the file's end, whether the source has changed.
func (s *shift) doPiece(o *output, from int, given share) error {
	to, err := openAt(unix.AT_FDCWD, o.final(), s.accessMode()|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	err = s.findVolume(o, to)
	if err == nil && o.copied.number != given.Inode {
		err = errChanged
	}
	if err == nil {
		st := s.newStream(o, from, to)
		err = st.copyFlushed(from, span{given.Offset, given.Offset + given.Length})
		st.end()
		o.digest = st.sum.Load()
	}
	if err == nil { // MooseFS's client would report the time of its writes seconds later, over the leader's
		err = new(warnings).tolerate("time", setTime(to, o.status.mtime))
	}
	return errors.Join(err, unix.Close(to))
}
