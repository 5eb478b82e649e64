package protocol

import "encoding/json"

// A SchedulerRequest is for the part of a scheduler that runs on admin hosts.
type SchedulerRequest struct {
	// Name is the scheduler's.
	Name string `json:"name"`
	// Body means something only to that scheduler.
	Body json.RawMessage `json:"body"`
}
