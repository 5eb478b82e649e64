package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/attach"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/stage"
)

// A Host performs tasks on the real machine.
type Host struct {
	attach.Node
	// StagingDir holds the mounts that movers use. Users can pass through it.
	StagingDir string
	// JournalDir is the daemon's alone.
	JournalDir   string
	CentralRoots []string
	// StallLimit ends a copy that makes no progress.
	StallLimit time.Duration
	// LingerLimit is how long a detach waits for the job's processes.
	LingerLimit time.Duration
}

// Perform is a Performer.
func (h *Host) Perform(ctx context.Context, t api.Task, progress func(buffer.Transfer)) buffer.Outcome {
	var outcome buffer.Outcome
	var err error
	switch t.Action {
	case buffer.Create:
		err = h.onOwnVolume(ctx, t, backend.Backend.Create)
	case api.Serve:
		err = h.onOwnVolume(ctx, t, backend.Backend.Serve)
	case buffer.StageIn, buffer.StageOut, buffer.Rescue:
		outcome, err = h.copy(ctx, t, progress)
	case buffer.Attach:
		err = h.Attach(ctx, t)
	case buffer.Detach:
		outcome.Lingering = !t.Hurry && h.lingers(ctx, t)
		if err = ctx.Err(); err == nil {
			err = h.Detach(ctx, t)
		}
	case buffer.Erase:
		err = h.erase(ctx, t)
	default:
		err = fmt.Errorf("this host's dacd does not know the action %q; upgrade it", t.Action)
	}
	if err != nil {
		outcome.Error = err.Error()
	}
	if outcome.Error != "" && ctx.Err() == nil {
		slog.Warn("task failed", "buffer", t.Buffer, "token", t.Token, "action", t.Action, "error", outcome.Error)
	}
	return outcome
}

func (h *Host) onOwnVolume(
	ctx context.Context, t api.Task, method func(backend.Backend, context.Context, buffer.Volume) error,
) error {
	v, has := t.Volumes[""]
	if !has {
		return nil
	}
	if v.ID != t.Buffer || !filepath.IsLocal(string(v.ID)) {
		return fmt.Errorf("the order for buffer %q names volume %q", t.Buffer, v.ID)
	}
	b, err := h.Backend(v)
	if err != nil {
		return err
	}
	return method(b, ctx, v)
}

func (h *Host) lingers(ctx context.Context, t api.Task) bool {
	ctx, cancel := context.WithTimeout(ctx, h.LingerLimit)
	defer cancel()
	return attach.AwaitExit(ctx, t.Token, t.Owner.UID) != nil
}

// stagingNode mounts a buffer's volumes for its movers, under a name that is never reused.
func (h *Host) stagingNode(t api.Task) (attach.Node, api.Task) {
	node := h.Node
	node.MountRoot, t.Token, t.Private = h.StagingDir, string(t.Buffer), false
	return node, t
}

func (h *Host) copy(ctx context.Context, t api.Task, progress func(buffer.Transfer)) (buffer.Outcome, error) {
	node, mounts := h.stagingNode(t)
	if err := node.Attach(ctx, mounts); err != nil {
		return buffer.Outcome{Outage: true}, err
	}
	journals := filepath.Join(h.JournalDir, string(t.Buffer))
	if err := os.MkdirAll(journals, 0o700); err != nil {
		return buffer.Outcome{Outage: true}, err
	}
	job := stage.Job{
		Staging: t.Staging, Roots: map[string]string{}, CentralRoots: h.CentralRoots,
		Journal: filepath.Join(journals, string(t.Action)), StallLimit: h.StallLimit,
	}
	for name := range t.Volumes {
		job.Roots[name] = buffer.MountPoint(node.MountRoot, mounts.Token, name)
	}
	return stage.Run(ctx, job, progress), nil
}

func (h *Host) erase(ctx context.Context, t api.Task) error {
	node, mounts := h.stagingNode(t)
	if err := node.Detach(ctx, mounts); err != nil {
		return err
	}
	return errors.Join(
		h.onOwnVolume(ctx, t, backend.Backend.Destroy),
		os.RemoveAll(filepath.Join(h.JournalDir, string(t.Buffer))),
	)
}
