package moosefs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// startLimit bounds a daemon's start, which may replay a long change log, and the wait for other servers.
	startLimit = 10 * time.Minute
	// stopLimit bounds each step of stopping.
	stopLimit = 10 * time.Second
)

// A finalError is one that trying again will not cure.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// retry calls try until it succeeds or time runs out, and returns its last error.
// MooseFS announces nothing, so readiness can only be polled.
func retry(ctx context.Context, limit time.Duration, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	for {
		err := try()
		if err == nil || errors.As(err, &finalError{}) {
			return err
		}
		sleep(ctx, min(10*time.Millisecond+time.Since(began)/30, time.Second))
		if ctx.Err() != nil {
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

// within stops waiting for a system call that cannot be cancelled.
func within(ctx context.Context, limit time.Duration, call func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// locks is a set of mutexes by name.
type locks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

func (l *locks) acquire(ctx context.Context, key string) (release func(), err error) {
	for ctx.Err() == nil {
		l.mu.Lock()
		released, taken := l.held[key]
		if !taken {
			if l.held == nil {
				l.held = map[string]chan struct{}{}
			}
			released = make(chan struct{})
			l.held[key] = released
		}
		l.mu.Unlock()
		if !taken {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, key)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
