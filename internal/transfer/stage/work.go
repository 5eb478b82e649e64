package stage

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"dataaccelerator/internal/model"
)

const (
	reportInterval = 200 * time.Millisecond
	// usualUmask stands in where none is on record.
	usualUmask fs.FileMode = 0o022
)

// Work is the child's side of Run. It returns the process's exit status, which
// is 0 whenever a result was delivered, even one of failure.
func Work() int {
	runtime.LockOSThread() // the thread holds the parent-death signal
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var o order
	in := json.NewDecoder(os.Stdin)
	if err := in.Decode(&o); err != nil {
		fmt.Fprintf(os.Stderr, "%s is only for the daemon to start: read its order: %v\n", WorkerArgument, err)
		return 2
	}
	t := &task{Job: o.Job, who: o.Identity, inbox: make(chan model.PeerMessage, queuedLetters), outbox: make(chan model.PeerMessage)}
	t.rate.Store(int64(t.Rate))
	orphaned := make(chan struct{})
	go func() {
		t.readLetters(in) // however it ends, the daemon is gone
		close(orphaned)
	}()

	result := make(chan model.Outcome, 1)
	if err := t.prepare(); err != nil {
		result <- failure(model.Transfer{}, err)
	} else {
		go func() { result <- t.run(ctx) }()
	}
	out := json.NewEncoder(os.Stdout)
	ticks := time.Tick(reportInterval)
	for {
		var r report
		select {
		case <-orphaned:
			return 1
		case r.Outcome = <-result:
			r.Final = true
		case letter := <-t.outbox:
			r.PeerMessage = &letter
		case <-ticks:
			if !t.advanced.Swap(false) {
				continue
			}
			r.Transfer = t.snapshot()
		}
		if out.Encode(r) != nil {
			return 1
		}
		if r.Final {
			return 0
		}
	}
}

// A task is a Job inside the worker.
type task struct {
	Job
	serviceState
	who identity
	// clock is nil unless a stage-in wants a mark.
	clock *clock

	// advanced is a sign of life. Without one the worker sends no report, and
	// its parent takes the silence for a stall.
	advanced atomic.Bool

	inbox, outbox chan model.PeerMessage
	rate          atomic.Int64

	mu     sync.Mutex
	latest model.Transfer
	// served is what the services have moved, and notes how they stand, by line.
	served model.Transfer
	notes  map[int]string
}

// prepare does the little that needs root, and becomes the user.
func (t *task) prepare() error {
	if top := t.Roots[""]; t.StageIn != nil && t.StageIn.WantMark && top != "" {
		t.clock = openClock(top, t.who)
	}
	if t.StageIn != nil || t.StageOut != nil || t.Rescue != nil || t.Move != nil {
		t.makeManifestDirectories()
	}
	syscall.Umask(int(*cmp.Or(t.Umask, new(usualUmask)) & fs.ModePerm))
	return t.who.assume()
}

func (t *task) record(progress model.Transfer) {
	progress.Failures, progress.Skipped, progress.Conflicts, progress.Warnings = nil, nil, nil, nil // the final report has them
	// The mover calls even while nothing moves, and watches for that itself.
	t.advanced.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = progress
}

func (t *task) snapshot() *model.Transfer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return new(t.withServices(t.latest))
}

// oneLine makes joined errors fit a reason.
type oneLine struct{ error }

func (e oneLine) Error() string { return strings.ReplaceAll(e.error.Error(), "\n", "; ") }
func (e oneLine) Unwrap() error { return e.error }
