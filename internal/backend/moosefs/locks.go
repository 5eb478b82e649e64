package moosefs

import (
	"context"
	"sync"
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

func (b *Backend) withLock(ctx context.Context, key string, work func() error) error {
	release, err := b.busy.acquire(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	return work()
}
