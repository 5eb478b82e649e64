package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

// A Step is one call on a guest, with what the real programs answered.
type Step struct {
	Host string
	Call
	// Devices holds the partitions' paths by number.
	Devices   map[int]string `json:",omitempty"`
	Exchanges []Exchange
}

// An Exchange is one command.
type Exchange struct {
	Command string
	Output  string `json:",omitempty"`
	Status  int    `json:",omitempty"`
	// Unfinished means that the backend stopped waiting for it.
	Unfinished bool          `json:",omitempty"`
	Took       time.Duration `json:"-"`
}

// summary is for a failure's message.
func (s Step) summary() (text string) {
	for _, e := range s.Exchanges[max(len(s.Exchanges)-5, 0):] {
		text += fmt.Sprintf("$ %s [%d, %s]\n%.1500s", e.Command, e.Status, e.Took.Round(time.Millisecond), e.Output)
	}
	return text
}

type recorderKey struct{}

type recorder struct {
	mu   sync.Mutex
	step Step
}

func note(ctx context.Context, change func(*Step)) {
	r := ctx.Value(recorderKey{}).(*recorder)
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.step)
}

// finish drops the repeats of a poll that changed nothing.
func (r *recorder) finish() Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.step.Exchanges = slices.CompactFunc(r.step.Exchanges, func(a, b Exchange) bool {
		a.Took = b.Took
		return a == b
	})
	return r.step
}

func recordExecute(ctx context.Context, c backend.Command) (string, error) {
	began := time.Now()
	output, err := backend.Execute(ctx, c)
	note(ctx, func(s *Step) {
		unfinished := errors.Is(err, context.DeadlineExceeded)
		s.Exchanges = append(s.Exchanges, Exchange{c.String(), output, backend.ExitStatus(err), unfinished, time.Since(began)})
	})
	return output, err
}

func recordDevice(device func(context.Context, model.Slice) (string, error)) func(context.Context, model.Slice) (string, error) {
	return func(ctx context.Context, slice model.Slice) (string, error) {
		path, err := device(ctx, slice)
		note(ctx, func(s *Step) { s.Devices[slice.Number] = path })
		return path, err
	}
}
