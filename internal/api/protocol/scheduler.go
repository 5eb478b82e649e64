package protocol

import "encoding/json"

// AskScheduler reaches the part of a scheduler that runs on admin hosts.
var AskScheduler = RequestKind[SchedulerRequest, SchedulerAnswer]{Name: "scheduler"}

// A SchedulerRequest has a Body that means something only to the scheduler of that Name.
type SchedulerRequest struct {
	Name string          `json:"name"`
	Body json.RawMessage `json:"body,omitempty"`
}

// A SchedulerAnswer has no Body if the scheduler gave only an error.
type SchedulerAnswer struct {
	Body json.RawMessage `json:"body,omitempty"`
}
