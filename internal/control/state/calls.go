package state

import (
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// A CallID tells apart the calls that are waiting. The server chooses it.
type CallID uint64

// A Request is a change that a caller asks for. Each can be repeated or abandoned.
type Request interface {
	// start judges the request, records what is wanted, and says what the reply waits for.
	start(*Core, api.Caller) (wait, error)
}

// A Reply ends a call.
type Reply struct {
	Call CallID
	Err  error
	// Status is that of the buffer that the call was about, if there is one.
	Status api.Status
	// Move is the number of the copy that StartMove asked for.
	Move int
	// Drive is the one that the call was about.
	Drive model.Drive
}

// A wait says when a call is over. With the zero wait it is over at once.
type wait struct {
	// entry's stored record must hold every edit so far, and then pass settled, if that is set.
	entry   *entry
	settled func(*model.Buffer) bool
	// verdict judges that record. It is nil if any result is a success.
	verdict func(*model.Buffer) error
	// commit, in place of an entry, waits until every change so far is stored.
	commit bool
	// reply holds what is known of it from the start.
	reply Reply
	// ended, if set, runs however the call ends.
	ended func()
}

var untilCommitted = wait{commit: true}

// A call is one that is waiting.
type call struct {
	wait
	edits int
}

func (c *Core) startCall(e Call) {
	w, err := e.Request.start(c, e.Caller)
	w.reply.Call, w.reply.Err = e.ID, err
	if err != nil || w.entry == nil && !w.commit {
		c.effects.Replies = append(c.effects.Replies, w.reply)
		return
	}
	waiting := &call{wait: w}
	c.calls[e.ID] = waiting
	if w.commit {
		c.commits.calls = append(c.commits.calls, waiting)
		c.commits.due = true
		return
	}
	waiting.edits = w.entry.edits
	w.entry.calls = append(w.entry.calls, waiting)
	c.answerIfSettled(waiting)
}

func (c *Core) answerIfSettled(waiting *call) {
	e := waiting.entry
	if e.savedEdits < waiting.edits || waiting.settled != nil && !waiting.settled(e.saved) {
		return
	}
	if waiting.verdict != nil {
		waiting.reply.Err = waiting.verdict(e.saved)
	}
	if waiting.reply.Err == nil {
		waiting.reply.Status = c.Status(e.saved)
		if e.saved.Dataset != nil {
			waiting.reply.Status.Dataset = c.tenancyOf(e).status()
		}
	}
	c.answer(waiting)
}

func (c *Core) answer(waiting *call) {
	if c.calls[waiting.reply.Call] == waiting { // or else it has hung up
		c.effects.Replies = append(c.effects.Replies, waiting.reply)
		c.endCall(waiting)
	}
}

func (c *Core) endCall(waiting *call) {
	delete(c.calls, waiting.reply.Call)
	if e := waiting.entry; e != nil {
		e.calls = slices.DeleteFunc(e.calls, func(other *call) bool { return other == waiting })
	}
	if waiting.ended != nil {
		waiting.ended()
	}
}

// Sync changes nothing. Its reply comes once every change so far is stored.
type Sync struct{}

func (Sync) start(*Core, api.Caller) (wait, error) { return untilCommitted, nil }
