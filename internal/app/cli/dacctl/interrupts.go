package dacctl

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// watchInterrupts turns signals into requests to stop. Signals that come
// together count once: timeout(1) and shells signal both a process and its group.
func watchInterrupts() (interrupts <-chan struct{}, stop func()) {
	const together = time.Second
	signals := make(chan os.Signal, 4)
	requests := make(chan struct{}, 1)
	// Catching SIGPIPE keeps a closed stderr from ending the job before its output is saved.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		var last time.Time
		for s := range signals {
			if s != syscall.SIGPIPE && time.Since(last) > together && len(requests) == 0 {
				last = time.Now()
				requests <- struct{}{}
			}
		}
	}()
	return requests, func() {
		signal.Stop(signals)
		close(signals)
	}
}

var errInterrupted = errors.New("interrupted")

// interruptibly runs one phase, which the next signal cancels.
func (j *job) interruptibly(ctx context.Context, phase func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan error, 1)
	go func() { done <- phase(ctx) }()
	select {
	case err := <-done:
		return err
	case <-j.interrupts:
		cancel(errInterrupted)
		<-done
		return errInterrupted
	}
}
