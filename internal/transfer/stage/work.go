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

	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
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

	clock, err := t.prepare()
	result := make(chan model.Outcome, 1)
	if err != nil {
		result <- failure(model.Transfer{}, err)
	} else {
		go func() { result <- t.run(ctx, clock) }()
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
	who identity

	// advanced is a sign of life. Without one the worker sends no report, and
	// its parent takes the silence for a stall.
	advanced atomic.Bool

	inbox, outbox chan model.PeerMessage
	rate          atomic.Int64
	// planned holds what the copy set out to do.
	planned []mover.Item

	mu     sync.Mutex
	latest model.Transfer
	// served is what the services have moved, and notes how they stand, by line.
	served model.Transfer
	notes  map[int]string
}

// prepare does the little that needs root, and becomes the user.
func (t *task) prepare() (*clock, error) {
	var c *clock
	if top := t.Roots[""]; t.WantMark && !t.Help && top != "" {
		c = openClock(top, t.who)
	}
	if t.Notice == nil {
		t.makeManifestDirectories()
	}
	syscall.Umask(int(*cmp.Or(t.Umask, new(usualUmask)) & fs.ModePerm))
	return c, t.who.assume()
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

func (t *task) run(ctx context.Context, c *clock) model.Outcome {
	if t.Help {
		mover.Help(ctx, t.post())
		return failure(model.Transfer{}, context.Cause(ctx))
	}
	if t.Notice != nil {
		return present(model.Transfer{}, t.appendNotice(), nil)
	}
	var transfer model.Transfer
	var err error
	if t.RunServices {
		err = t.tend(ctx)
	} else {
		transfer, err = t.copyAndServe(ctx)
	}
	top := t.Roots[""]
	switch {
	case err == nil && t.WantMark && top == "":
		transfer.Mark = time.Now()
	case err == nil && t.WantMark:
		transfer.Mark = c.mark(&t.advanced)
	case err == nil && t.WantLeftovers:
		transfer.Leftovers, err = t.takeInventory(ctx, transfer)
	case err != nil && t.Out && t.RescueTo == "" && !t.Live:
		transfer.Unchanged = !t.savesFromPersistent() && (top == "" || !t.Mark.IsZero() && t.unchanged(ctx, top))
	}
	outcome := present(transfer, err, t.Roots)
	outcome.Outage = outage.Is(err) || err != nil && t.Out && t.centralRefusesAll()
	return outcome
}

// oneLine makes joined errors fit a reason.
type oneLine struct{ error }

func (e oneLine) Error() string { return strings.ReplaceAll(e.error.Error(), "\n", "; ") }
func (e oneLine) Unwrap() error { return e.error }
