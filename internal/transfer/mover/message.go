package mover

import (
	"encoding/json"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// A Post carries letters between the host that leads a copy and its helpers. It may lose some, but keeps their order.
type Post struct {
	Send  func(model.PeerMessage)
	Inbox <-chan model.PeerMessage
	// Helpers is how many hosts the leader can call on.
	Helpers int
	// Export spells a path for another host, and Import is its inverse. Import may refuse a path.
	Export func(string) string
	Import func(string) (string, error)
	// Lease, unless zero, stands for defaultLease.
	Lease time.Duration
}

const (
	// protocolVersion keeps apart hosts whose releases would misread each other.
	protocolVersion = 2
	// defaultLease is how long a helper may work after the last letter of its own that the leader has acknowledged.
	defaultLease = 8 * time.Second
	// beatsInLease letters go each way within a lease, even with nothing to say.
	beatsInLease = 16
)

// A message is a letter's body. Without a Shift it is the leader's call to all helpers.
//
// A shift is one helper's unbroken exchange with one run of the leader. When a
// letter of it is lost, both sides fall silent. The helper's lease then runs
// out, and only after that does the leader give its shares to others.
type message struct {
	Version int    `json:"v"`
	Run     string `json:"run"`
	Shift   string `json:"shift,omitempty"`
	Number  int64  `json:"n,omitempty"`
	// Clock is the helper's. The leader repeats the last that it has heard.
	Clock time.Duration `json:"clock,omitempty"`

	Shares []share `json:"shares,omitempty"`
	Rate   int64   `json:"rate,omitempty"`
	Verify bool    `json:"verify,omitempty"`

	Receipts []receipt `json:"receipts,omitempty"`
	// Steps grows with any work, and Partial is the bytes done of unfinished shares.
	Steps   int64 `json:"steps,omitempty"`
	Partial int64 `json:"partial,omitempty"`
}

// A share is a file to make or, with a Length, a piece to write into one. Paths are bytes, as they need not be UTF-8.
type share struct {
	ID      int64   `json:"id"`
	From    []byte  `json:"from"`
	To      []byte  `json:"to"`
	Version version `json:"version"`
	Offset  int64   `json:"offset,omitempty"`
	Length  int64   `json:"length,omitempty"`
	Inode   uint64  `json:"inode,omitempty"`
	// A whole file will have the name Name, and gets its rights by Setting.
	Name    []byte  `json:"name,omitempty"`
	Setting setting `json:"setting,omitzero"`
	Inbound bool    `json:"inbound,omitempty"`
}

// A version is what two hosts must agree on about a source. They number devices differently.
type version struct {
	Inode uint64        `json:"inode"`
	Size  int64         `json:"size"`
	Mtime unix.Timespec `json:"mtime"`
	Ctime int64         `json:"ctime"`
}

func (s status) version() version { return version{s.number, s.size, s.mtime, s.ctime} }

// A receipt says that a share is flushed, or hands it back. The leader then does it itself, and so judges the failure.
type receipt struct {
	ID    int64  `json:"id"`
	Done  bool   `json:"done,omitempty"`
	Inode uint64 `json:"inode,omitempty"`
	// Digest is a whole file's, or what a piece adds to that.
	Digest   uint64   `json:"digest,omitempty"`
	Warnings warnings `json:"warnings,omitempty"`
	HasACL   bool     `json:"has_acl,omitempty"`
	// cutOff stands for a receipt that never came.
	cutOff bool
}

func (p *Post) send(to string, m message) {
	m.Version = protocolVersion
	body, _ := json.Marshal(m) // it has no field that can fail
	p.Send(model.PeerMessage{Peer: to, Body: body})
}

func readLetter(l model.PeerMessage) (m message, ok bool) {
	ok = json.Unmarshal(l.Body, &m) == nil && m.Version == protocolVersion
	return m, ok
}
