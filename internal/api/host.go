package api

import (
	"context"
	"encoding/json"

	"dataaccelerator/internal/buffer"
)

// Serve is the standing order to keep a volume's servers running. Unlike
// buffer.Create it never formats.
const Serve buffer.Action = "serve"

// Orders change a host's assignment.
type Orders struct {
	// Whole means that buffers not named here have no tasks on this host.
	Whole bool `json:"whole,omitempty"`
	// Tasks replaces each named buffer's tasks, which run in order. A task that
	// is no longer listed is cancelled; that alone never erases anything.
	Tasks map[buffer.ID][]Task `json:"tasks"`
}

// A TaskID names one attempt at one action. A host runs each once.
type TaskID struct {
	Buffer  buffer.ID     `json:"buffer"`
	Action  buffer.Action `json:"action"`
	Attempt int           `json:"attempt"`
	// Hurry tells a detach not to wait for the job's processes.
	Hurry bool `json:"hurry,omitempty"`
}

// A Task is one host's part of a step.
type Task struct {
	TaskID
	Token string      `json:"token"`
	Owner buffer.User `json:"owner"`
	// Volumes has the buffer's own under "", and those it attaches by name.
	Volumes map[string]buffer.Volume `json:"volumes,omitempty"`
	// Private asks an attach for the node's private directory.
	Private bool           `json:"private,omitempty"`
	Staging buffer.Staging `json:"staging,omitzero"`
}

// A Report is a host's news since its last one.
type Report struct {
	Results []Result `json:"results,omitempty"`
}

// A Result is a task's outcome or, until Done, its progress.
type Result struct {
	Task TaskID `json:"task"`
	Done bool   `json:"done,omitempty"`
	buffer.Outcome
}

// A Stream is one end of the link between a host and the controller. One
// goroutine may send while another receives. Both fail once the link is lost.
type Stream[In, Out any] interface {
	Send(*Out) error
	Receive() (*In, error)
}

// Pipe links a controller and a host in one process, until ctx ends. Messages
// are encoded as on a network, so the two ends share no memory.
func Pipe(ctx context.Context) (Stream[Report, Orders], Stream[Orders, Report]) {
	up, down := make(chan []byte), make(chan []byte)
	return pipeEnd[Report, Orders]{ctx, up, down}, pipeEnd[Orders, Report]{ctx, down, up}
}

type pipeEnd[In, Out any] struct {
	ctx     context.Context
	in, out chan []byte
}

func (p pipeEnd[In, Out]) Send(message *Out) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	select {
	case p.out <- data:
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

func (p pipeEnd[In, Out]) Receive() (*In, error) {
	select {
	case data := <-p.in:
		message := new(In)
		return message, json.Unmarshal(data, message)
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}
