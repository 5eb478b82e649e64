package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"dataaccelerator/internal/base/wake"
)

const (
	// queuedLines is far more than a commit of every job on a large cluster logs.
	queuedLines = 100_000
	// drainLimit is how long a controller that stops waits for its last lines to be written.
	drainLimit = 2 * time.Second
)

// A logQueue writes the core's lines on a goroutine of its own, so that a log that blocks stops no job.
type logQueue struct {
	news    wake.Signal
	closing chan struct{}
	drained chan struct{}

	mu      sync.Mutex
	lines   []slog.Record
	dropped int
}

func newLogQueue() *logQueue {
	return &logQueue{news: wake.New(), closing: make(chan struct{}), drained: make(chan struct{})}
}

func (q *logQueue) add(lines []slog.Record) {
	if len(lines) == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	kept := min(len(lines), queuedLines-len(q.lines))
	q.lines = append(q.lines, lines[:kept]...)
	q.dropped += len(lines) - kept
	q.news.Set()
}

// write runs until close.
func (q *logQueue) write() {
	defer close(q.drained)
	for {
		select {
		case <-q.news:
			q.drain()
		case <-q.closing:
			q.drain()
			return
		}
	}
}

func (q *logQueue) drain() {
	q.mu.Lock()
	lines, dropped := q.lines, q.dropped
	q.lines, q.dropped = nil, 0
	q.mu.Unlock()
	ctx, handler := context.Background(), slog.Default().Handler()
	for _, line := range lines {
		if handler.Enabled(ctx, line.Level) {
			_ = handler.Handle(ctx, line) // there is nowhere to report that the log has failed
		}
	}
	if dropped > 0 {
		slog.Warn("the log took no lines for a while, so some were dropped; dacctl audit has every action", "lines", dropped)
	}
}

func (q *logQueue) close() {
	close(q.closing)
	select {
	case <-q.drained:
	case <-time.After(drainLimit):
	}
}
