package model

import "time"

// An Event is one entry of the audit record.
type Event struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	// UID and Host are the caller's. The controller's own deeds have neither.
	UID    *uint32 `json:"uid,omitempty"`
	Host   string  `json:"host,omitempty"`
	Action string  `json:"action"`
	// Object is a buffer's unique name, a host or a drive.
	Object string `json:"object,omitempty"`
	// Owner is set for a buffer.
	Owner  *User  `json:"owner,omitempty"`
	Detail string `json:"detail,omitempty"`
}
