package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/attach"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/stage"
)

// unmountLimit bounds taking down a copy's mounts, which happens even when it is cancelled.
const unmountLimit = 30 * time.Second

// awaitLimit is short, because somebody is waiting for a retry.
const awaitLimit = 5 * time.Second

// A Host is the real machine.
type Host struct {
	Name  string
	Facts buffer.HostFacts
	// Backends holds the backends by name.
	Backends map[string]backend.Backend
	// Drives is nil unless the host is a storage server.
	Drives Drives
	// Mounts is whether jobs or users run here.
	Mounts bool
	// Examine, if set, adds the daemon's own findings to an examination.
	Examine func() []api.Finding
	// AwaitExit, if set, stands for attach.AwaitExit on a host that has no processes of its own.
	AwaitExit func(ctx context.Context, token string, uid uint32) error
	// Guard, if set, closes volumes' ports to this host's users, and to hosts that are no peers.
	Guard func(context.Context, api.Site) error
	// StagingDir holds the mounts that movers use. Users can pass through it.
	StagingDir string
	// JournalDir and AttachedDir are the daemon's alone, and on one file system.
	JournalDir, AttachedDir string

	mu      sync.Mutex
	site    api.Site
	guarded bool
}

// Configure takes the site's settings.
func (h *Host) Configure(ctx context.Context, site api.Site) {
	h.mu.Lock()
	h.site, h.guarded = site, false
	h.mu.Unlock()
	if _, err := h.guardedSite(ctx); err != nil {
		slog.Error("this host will neither serve nor mount buffers", "error", err)
	}
}

// guardedSite returns the settings, with an error while the ports are not closed.
func (h *Host) guardedSite(ctx context.Context) (api.Site, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.guarded && h.Guard != nil {
		if err := h.Guard(ctx, h.site); err != nil {
			return h.site, fmt.Errorf("close the buffers' ports: %w", err)
		}
	}
	h.guarded = true
	return h.site, nil
}

// Perform does one task.
func (h *Host) Perform(ctx context.Context, t api.Task, line stage.Line) buffer.Outcome {
	outcome, err := h.perform(ctx, t, line)
	if err != nil {
		outcome.Error = err.Error()
	}
	if outcome.Error != "" && ctx.Err() == nil {
		slog.Warn("task failed", "buffer", t.Buffer, "token", t.Token, "action", t.Action, "error", outcome.Error)
	}
	return outcome
}

func (h *Host) perform(ctx context.Context, t api.Task, line stage.Line) (outcome buffer.Outcome, err error) {
	site, err := h.guardedSite(ctx)
	if err != nil && t.Action != buffer.Detach && t.Action != buffer.Erase {
		return buffer.Outcome{Outage: true}, err
	}
	node := attach.Node{Name: h.Name, MountRoot: site.MountRoot, Backends: h.Backends}
	if _, helps := api.Helped(t.Action); helps {
		select { // most copies are too small to call for help, and then nothing is mounted
		case call := <-line.Inbox:
			line.First = &call
			return h.copy(ctx, node, site, t, line)
		case <-ctx.Done():
			return outcome, ctx.Err()
		}
	}
	switch t.Action {
	case buffer.Create, buffer.Grow:
		return outcome, onOwnVolume(ctx, node, t, backend.Backend.Create)
	case api.Serve:
		return outcome, onOwnVolume(ctx, node, t, backend.Backend.Serve)
	case buffer.StageIn, buffer.StageOut, buffer.Rescue:
		return h.copy(ctx, node, site, t, line)
	case buffer.Attach:
		return outcome, h.attach(ctx, node, t)
	case buffer.Detach:
		outcome.Lingering = !t.Hurry && h.lingers(ctx, t, site.LingerLimit)
		if ctx.Err() != nil {
			return outcome, ctx.Err()
		}
		err = h.detach(ctx, node, t)
		outcome.Unflushed = errors.Is(err, backend.ErrUnflushed)
		return outcome, err
	case buffer.Await:
		return buffer.Outcome{Lingering: h.lingers(ctx, t, awaitLimit)}, nil
	case buffer.Erase:
		return outcome, h.erase(ctx, node, t)
	}
	return outcome, fmt.Errorf("this host's dacd does not know the action %q; upgrade it", t.Action)
}

func makeMountRoot(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, 0o755))
}

func onOwnVolume(
	ctx context.Context, node attach.Node, t api.Task, method func(backend.Backend, context.Context, buffer.Volume) error,
) error {
	v, has := t.Volumes[""]
	if !has {
		return nil
	}
	if v.ID != t.Buffer || !filepath.IsLocal(string(v.ID)) {
		return fmt.Errorf("the order for buffer %q names volume %q", t.Buffer, v.ID)
	}
	b, err := node.Backend(v)
	if err != nil {
		return err
	}
	return method(b, ctx, v)
}

func (h *Host) lingers(ctx context.Context, t api.Task, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if h.AwaitExit != nil {
		return h.AwaitExit(ctx, t.Token, t.Owner.UID) != nil
	}
	return attach.AwaitExit(ctx, t.Token, t.Owner.UID) != nil
}

// copy mounts the volumes for as long as it takes, under a name that is never reused.
func (h *Host) copy(
	ctx context.Context, node attach.Node, site api.Site, t api.Task, line stage.Line,
) (buffer.Outcome, error) {
	node.MountRoot, t.Token, t.Private = h.StagingDir, string(t.Buffer), false
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unmountLimit)
		defer cancel()
		if err := node.Detach(ctx, t); err != nil {
			slog.Warn("a copy's mounts stay until the buffer is erased", "buffer", t.Buffer, "error", err)
		}
	}()
	mounting, cancel := context.WithTimeout(ctx, max(site.StallLimit, time.Minute))
	defer cancel()
	if err := node.Attach(mounting, t); err != nil {
		return buffer.Outcome{Outage: true}, err
	}
	job := stage.Job{
		Staging: t.Staging, Roots: map[string]string{}, CentralRoots: site.CentralRoots,
		NUMA: t.Volumes[""].ZoneOn(h.Name),
	}
	if _, job.Help = api.Helped(t.Action); !job.Help {
		job.Journal, job.StallLimit = filepath.Join(h.JournalDir, string(t.Buffer), string(t.Action)), site.StallLimit
		if err := os.MkdirAll(filepath.Dir(job.Journal), 0o700); err != nil {
			return buffer.Outcome{Outage: true}, err
		}
	}
	for name := range t.Volumes {
		job.Roots[name] = buffer.MountPoint(node.MountRoot, t.Token, name)
	}
	return stage.Run(ctx, job, line), nil
}

func (h *Host) erase(ctx context.Context, node attach.Node, t api.Task) error {
	// A daemon that was killed during a copy left its mounts.
	node.MountRoot, t.Token = h.StagingDir, string(t.Buffer)
	if err := node.Detach(ctx, t); err != nil && !errors.Is(err, backend.ErrUnflushed) {
		return err
	}
	if err := onOwnVolume(ctx, node, t, backend.Backend.Destroy); err != nil {
		return err
	}
	return errors.Join(h.eraseSlices(ctx, t.Volumes[""]), os.RemoveAll(filepath.Join(h.JournalDir, string(t.Buffer))))
}
