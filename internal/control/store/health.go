package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"dataaccelerator/internal/model"
)

// slowCommit is how long a commit may take before it counts as hanging.
const slowCommit = 5 * time.Second

// A fault is a reason that nothing can be stored, with its cure.
type fault struct {
	// cause is the same for faults that differ only in their details.
	cause        string
	problem, fix string
}

func (f *fault) Error() string { return f.problem + "; " + f.fix }

func faultOf(err error) *fault {
	if f, known := errors.AsType[*fault](err); known {
		return f
	}
	if isTooLarge(err) || errors.Is(err, rpctypes.ErrTooManyOps) {
		return &fault{"limits", fmt.Sprintf("etcd refuses even the smallest requests (%v)", err), "raise its --max-request-bytes and --max-txn-ops"}
	}
	return &fault{"away", err.Error(), "check etcd's members, their disks, and the network to them"}
}

// Health says whether records can be stored. It logs each cause of failure once, and the end of the failure.
// The zero value is healthy. It is safe for concurrent use, and never waits for etcd.
type Health struct {
	mu    sync.Mutex
	fault *fault
	// commits counts those that have ended.
	commits int
}

// Problem returns what keeps records from being stored, or nil.
func (h *Health) Problem() *model.Finding {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fault == nil {
		return nil
	}
	return &model.Finding{Check: "store", Problem: "records cannot be stored, so jobs wait: " + h.fault.problem, Fix: h.fault.fix}
}

// Report takes the result of an attempt to use etcd. One that was given up, because ctx ended, says nothing.
func (h *Health) Report(ctx context.Context, err error) {
	if ctx.Err() != nil || errors.Is(err, ErrDeposed) {
		return
	}
	var now *fault
	if err != nil {
		now = faultOf(err)
	}
	h.mu.Lock()
	before := h.fault
	h.fault = now
	h.mu.Unlock()
	logChange(before, now)
}

func logChange(before, now *fault) {
	switch {
	case now == nil && before != nil:
		slog.Info("records can be stored again")
	case now != nil && (before == nil || before.cause != now.cause):
		slog.Error("records cannot be stored, so jobs wait; buffers stay as they are", "problem", now.problem, "fix", now.fix)
	}
}

// watch notices a commit that hangs. Call done with its result.
func (h *Health) watch() (done func(context.Context, error)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	watched := h.commits
	timer := time.AfterFunc(slowCommit, func() { h.noteHang(watched) })
	return func(ctx context.Context, err error) {
		timer.Stop()
		h.mu.Lock()
		h.commits++
		h.mu.Unlock()
		h.Report(ctx, err)
	}
}

// noteHang leaves a known fault in place, since that says more.
func (h *Health) noteHang(watched int) {
	hang := &fault{"slow", fmt.Sprintf("a write to etcd has taken over %s", slowCommit), "check etcd and its disk, if this lasts"}
	h.mu.Lock()
	isNews := h.commits == watched && h.fault == nil
	if isNews {
		h.fault = hang
	}
	h.mu.Unlock()
	if isNews {
		logChange(nil, hang)
	}
}

// Health returns the store's own.
func (s *Store) Health() *Health { return s.health }

// Examine returns what keeps records from being stored, or soon will. It answers within seconds, even if etcd does not.
func (s *Store) Examine(ctx context.Context) []model.Finding {
	if problem := s.health.Problem(); problem != nil {
		return []model.Finding{*problem}
	}
	status, err := s.space.usage(ctx)
	if err != nil || status.DbSizeQuota == 0 || status.DbSizeInUse < status.DbSizeQuota/10*8 {
		return nil
	}
	problem := fmt.Sprintf("etcd uses %s of its quota of %s", model.Size(status.DbSizeInUse), model.Size(status.DbSizeQuota))
	return []model.Finding{{Check: "store", Problem: problem, Fix: s.space.raiseQuota}}
}
