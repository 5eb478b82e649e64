package moosefs

import (
	"context"
	"sync"
	"time"
)

const (
	// startLimit bounds a daemon's start, which may replay a long change log, and the wait for other servers.
	startLimit = 10 * time.Minute
	// stopLimit bounds each step of stopping.
	stopLimit = 10 * time.Second
)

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
