// Package wait polls, with a time limit, for changes that send no notification.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that trying again will not cure. Nil stays nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

// Retry calls a cheap try until it succeeds or time runs out, and returns its last error.
func Retry(ctx context.Context, limit time.Duration, try func() error) error {
	return Poll(ctx, limit, 10*time.Millisecond, func(context.Context) error { return try() })
}

// Poll is Retry with pauses that start at pause, and grow by up to a second.
func Poll(ctx context.Context, limit, pause time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	var last error
	for {
		err := try(ctx)
		if err == nil || errors.As(err, &finalError{}) {
			return err
		}
		if last == nil || ctx.Err() == nil { // a try that the deadline cut short does not tell the real cause
			last = err
		}
		Sleep(ctx, pause+min(time.Since(began)/30, time.Second))
		if ctx.Err() != nil {
			return fmt.Errorf("%w (%w)", last, ctx.Err())
		}
	}
}

// Sleep returns after pause, or when ctx ends.
func Sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

// Within runs a call that cannot be cancelled. At the limit it returns, and leaves the call running.
func Within(ctx context.Context, limit time.Duration, call func() error) error {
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
