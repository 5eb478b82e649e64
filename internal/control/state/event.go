package state

import (
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// An Event is something that has happened outside the core.
type Event interface{ apply(*Core) }

// Tick means only that time has passed. One is due at Effects.Next.
type Tick struct{}

func (Tick) apply(*Core) {}

// Committed means that the store holds all of the last Effects.Commit.
type Committed struct{}

func (Committed) apply(c *Core) { c.publish() }

// Call is a caller's request. It gets exactly one Reply, unless a HangUp comes first.
type Call struct {
	ID      CallID
	Caller  api.Caller
	Request Request
}

func (e Call) apply(c *Core) { c.startCall(e) }

// HangUp means that a caller has stopped waiting. What it asked for goes on.
type HangUp struct{ ID CallID }

func (e HangUp) apply(c *Core) {
	if waiting := c.calls[e.ID]; waiting != nil {
		c.endCall(waiting)
	}
}

// Connected means that a member has a new link, in place of any that it had.
type Connected struct{ Host string }

func (e Connected) apply(c *Core) { c.connect(e.Host) }

// Disconnected means that a host has lost its link.
type Disconnected struct{ Host string }

func (e Disconnected) apply(c *Core) { c.disconnect(e.Host) }

// Reported is a connected host's report. The core keeps and changes its parts.
type Reported struct {
	Host   string
	Report *protocol.Report
}

func (e Reported) apply(c *Core) { c.takeReport(e.Host, e.Report) }

// HoldAnnounced means that the site's command has run for a record from Effects.Holds.
type HoldAnnounced struct{ Buffer *model.Buffer }

func (e HoldAnnounced) apply(c *Core) {
	held := c.active[e.Buffer.ID]
	if held == nil {
		return
	}
	held.announcing = false
	// A reminder that fell due meanwhile needs a run of its own.
	c.edit(held, func(b *model.Buffer) { b.Notified = b.Reminded == e.Buffer.Reminded })
}

// Flushed means that whatever was written to some buffers before a time is on their drives.
type Flushed struct {
	Buffers []model.ID
	Before  time.Time
}

func (e Flushed) apply(c *Core) {
	for _, id := range e.Buffers {
		if flushed := c.active[id]; flushed != nil && flushed.written.Before(e.Before) {
			c.edit(flushed, func(b *model.Buffer) { b.Flushed = true })
		}
	}
}
