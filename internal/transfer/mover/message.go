package mover

import (
	"encoding/json"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// Peers connects the host that leads a copy with its helpers. It may lose messages, but keeps their order.
type Peers struct {
	Send  func(model.PeerMessage)
	Inbox <-chan model.PeerMessage
	// Helpers is how many hosts the leader can call on.
	Helpers int
	// Export translates a path for another host, and Import is its inverse. Import may refuse a path.
	Export func(string) string
	Import func(string) (string, error)
	// Lease, unless zero, replaces defaultLease.
	Lease time.Duration
}

const (
	// defaultLease is how long a helper may work after the last message of its own that the leader has acknowledged.
	defaultLease = 8 * time.Second
	// heartbeatsInLease messages go each way within a lease, even with nothing to say.
	heartbeatsInLease = 16
	// gatherLimit is how long a part or a result may wait for others to share its message.
	gatherLimit = 20 * time.Millisecond
)

// A message is the body of a model.PeerMessage, and so part of the hosts' protocol.
// Without a Session it is the leader's call to all helpers.
//
// A session is one helper's unbroken exchange with one run of the leader. When a
// message of it is lost, both sides fall silent. The helper's lease then runs
// out, and only after that does the leader give its parts to others.
type message struct {
	Run     string `json:"run"`
	Session string `json:"session,omitempty"`
	Number  int64  `json:"n,omitempty"`
	// Clock is the helper's. The leader repeats the last that it has received.
	Clock time.Duration `json:"clock,omitempty"`

	Parts  []part `json:"parts,omitempty"`
	Rate   int64  `json:"rate,omitempty"`
	Verify bool   `json:"verify,omitempty"`

	Results []partResult `json:"results,omitempty"`
	// Steps grows with any work, and Partial is the bytes done of unfinished parts.
	Steps   int64 `json:"steps,omitempty"`
	Partial int64 `json:"partial,omitempty"`
}

// A part is a file to make or, with a Length, a piece to write into one. Paths are bytes, as they need not be UTF-8.
type part struct {
	ID      int64   `json:"id"`
	From    []byte  `json:"from"`
	To      []byte  `json:"to"`
	Version version `json:"version"`
	Offset  int64   `json:"offset,omitempty"`
	Length  int64   `json:"length,omitempty"`
	Inode   uint64  `json:"inode,omitempty"`
	// A whole file will have the name Name, and gets its rights by RightsContext.
	Name          []byte        `json:"name,omitempty"`
	RightsContext rightsContext `json:"rights,omitzero"`
	Inbound       bool          `json:"inbound,omitempty"`
	// Bare means that this version of the source lists no attributes.
	Bare bool `json:"bare,omitempty"`
}

// A version is what two hosts must agree on about a source. They number devices differently.
type version struct {
	Inode uint64        `json:"inode"`
	Size  int64         `json:"size"`
	Mtime unix.Timespec `json:"mtime"`
	Ctime int64         `json:"ctime"`
}

func (s status) version() version { return version{s.number, s.size, s.mtime, s.ctime} }

// A partResult says whether a part is written and flushed. It has no error: the leader
// repeats a failed part, and only its own failure counts.
type partResult struct {
	ID    int64  `json:"id"`
	Done  bool   `json:"done,omitempty"`
	Inode uint64 `json:"inode,omitempty"`
	// Digest is a whole file's, or what a piece adds to that.
	Digest   uint64   `json:"digest,omitempty"`
	Warnings warnings `json:"warnings,omitempty"`
	HasACL   bool     `json:"has_acl,omitempty"`
	// cutOff means that the helper fell silent, and the leader made this result up.
	cutOff bool
}

// worthSending reports whether some parts or results should go at once, of all that a helper has been given.
// While it has more than those to work on, they can wait: a message costs three hosts more than a small file does.
func worthSending(unsent, given int) bool { return unsent > 0 && 2*unsent >= given }

func (p *Peers) send(to string, m message) {
	body, _ := json.Marshal(m) // it has no field that can fail
	p.Send(model.PeerMessage{Peer: to, Body: body})
}

func decodeMessage(l model.PeerMessage) (m message, ok bool) {
	ok = json.Unmarshal(l.Body, &m) == nil
	return m, ok
}
