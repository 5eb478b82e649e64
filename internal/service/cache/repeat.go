package cache

import (
	"maps"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A node repeats a request that got no answer. While the server lives, all copies of a request share one answer.
// For its successor, each change is logged as an intent beforehand and an outcome afterwards. An intent without an
// outcome is settled by a look at the directory, before any node can change that again.

// A caller is what the server remembers of one client.
type caller struct {
	oldest  uint64
	answers map[uint64]*answer
}

type answer struct {
	once  sync.Once
	reply Reply
	err   error
}

// once calls do for whichever copy of a request comes first. The others wait for its answer.
func (s *Server) once(r Request, reply *Reply, do func() error) error {
	if r.ID == (CallID{}) {
		return do()
	}
	a := s.answerTo(r)
	if a == nil {
		return unix.ECANCELED // a late copy, for which nobody waits
	}
	a.once.Do(func() {
		a.err = do()
		a.reply = *reply
	})
	*reply = a.reply
	return a.err
}

func (s *Server) answerTo(r Request) *answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.callers[r.ID.Client]
	if c == nil {
		c = &caller{answers: map[uint64]*answer{}}
		s.callers[r.ID.Client] = c
	}
	if r.Oldest > c.oldest {
		c.oldest = r.Oldest
		maps.DeleteFunc(c.answers, func(number uint64, _ *answer) bool { return number < c.oldest })
	}
	if c.answers[r.ID.Number] == nil && r.ID.Number >= c.oldest {
		c.answers[r.ID.Number] = new(answer)
	}
	return c.answers[r.ID.Number]
}

// A step is one change that a request makes. An Open can have two: creating the file, and emptying it.
type step struct {
	CallID
	Empties bool `json:"empties,omitempty"`
}

// An intent is a step that is about to be taken.
type intent struct {
	step
	Oldest uint64 `json:"oldest"`
	// Path is a name that the step would change, and Before what it led to.
	Path   []byte      `json:"path,omitempty"`
	Before fingerprint `json:"before,omitzero"`
	// Other is a cached file that would gain or lose a name, and Slot the slot that would be emptied.
	Other uint64 `json:"other,omitempty"`
	Slot  string `json:"slot,omitempty"`
}

type outcome struct {
	step
	Acted bool `json:"acted,omitempty"`
}

// A fingerprint is what a step can change of a name. It is zero for one that leads nowhere.
type fingerprint struct {
	Inode uint64 `json:"inode"`
	Mode  uint32 `json:"mode"`
	UID   uint32 `json:"uid"`
	GID   uint32 `json:"gid"`
	// Ctime also tells a file from a later one with its inode number. It is zero where other work moves it.
	Ctime syscall.Timespec `json:"ctime,omitzero"`
}

// intentOn returns the intent of a step that would change an entry.
func (s *Server) intentOn(e entry) intent {
	return intent{Path: []byte(e.path), Before: s.fingerprintOf(e)}
}

func (s *Server) fingerprintOf(e entry) fingerprint {
	if e.err != nil {
		return fingerprint{}
	}
	st := e.st
	found := fingerprint{Inode: s.inodeOf(&st), Mode: st.Mode, UID: st.Uid, GID: st.Gid}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.files[found.Inode]; !isDirectory(&st) && (f == nil || !f.Patching) {
		found.Ctime = st.Ctim
	}
	return found
}

// hasActed reports whether an earlier server has taken a step of a request.
func (s *Server) hasActed(r Request, empties bool) bool {
	if !r.Repeat {
		return false
	}
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return slices.Contains(s.log.acted[r.ID.Client], step{r.ID, empties})
}

// act takes a step unless an earlier server has. The caller holds the locks of what the step changes.
func (s *Server) act(r Request, i intent, take func() error) error {
	if r.ID == (CallID{}) { // one such call must not be taken for a repeat of another
		return take()
	}
	if s.hasActed(r, i.Empties) {
		return nil
	}
	i.CallID, i.Oldest = r.ID, r.Oldest
	s.log.addOptional(line{Intent: &i})
	err := take()
	s.log.addOptional(line{Outcome: &outcome{i.step, err == nil}})
	return err
}

// settleIntent finds out whether the last server took a step before it died, and finishes its bookkeeping.
func (s *Server) settleIntent(i intent) {
	acted := s.tookEffect(i)
	if f := s.files[i.Other]; acted && f != nil {
		if _, _, err := s.locate(f, ""); isAny(err, unix.ENOENT) {
			s.forget(f, nil)
		}
	}
	for _, f := range []*file{s.files[i.Before.Inode], s.files[i.Other]} {
		if !acted || f == nil {
			continue
		}
		if _, st, err := s.locate(f, ""); err == nil {
			f.Base.Ctime = st.Ctim
			s.logUnflushed(f)
		}
	}
	s.log.addOptional(line{Outcome: &outcome{i.step, acted}})
}

func (s *Server) tookEffect(i intent) bool {
	if i.Empties {
		size, _, err := FreshStat(unix.AT_FDCWD, s.slotPath(i.Slot))
		return err == nil && size == 0 && s.log.records[i.Slot].Written
	}
	now := s.fingerprintOf(s.entryAt(string(i.Path)))
	if i.Before.Ctime == (syscall.Timespec{}) {
		now.Ctime = i.Before.Ctime
	}
	return now != i.Before
}
