package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/host/attach"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

// stagingMounts counts the copies that use one buffer's mounts on this host.
type stagingMounts struct {
	// changing is held while they are made or taken down.
	changing sync.Mutex
	users    int
}

// forStaging moves a task's mounts to a name that is never reused, and leaves out what only a job needs.
func (h *Host) forStaging(node attach.Node, t api.Task) (attach.Node, api.Task) {
	node.MountRoot, node.ExtrasDir = h.StagingDir, ""
	t.Token, t.Private, t.Extras = string(t.Buffer), false, api.Extras{}
	return node, t
}

// borrowMounts keeps the volumes mounted until giveBack, which must be called even after an error.
func (h *Host) borrowMounts(ctx context.Context, node attach.Node, t api.Task) (giveBack func(), err error) {
	h.mu.Lock()
	if h.staged == nil {
		h.staged = map[model.ID]*stagingMounts{}
	}
	m := cmp.Or(h.staged[t.Buffer], &stagingMounts{})
	h.staged[t.Buffer] = m
	m.users++
	h.mu.Unlock()
	m.changing.Lock()
	defer m.changing.Unlock()
	return func() { h.giveMountsBack(context.WithoutCancel(ctx), m, node, t) }, node.Attach(ctx, t)
}

func (h *Host) giveMountsBack(ctx context.Context, m *stagingMounts, node attach.Node, t api.Task) {
	m.changing.Lock()
	defer m.changing.Unlock()
	h.mu.Lock()
	last := m.users == 1
	h.mu.Unlock()
	if last {
		ctx, cancel := context.WithTimeout(ctx, unmountLimit)
		defer cancel()
		if err := node.Detach(ctx, t); err != nil {
			slog.Warn("a copy's mounts stay until the buffer is erased", "buffer", t.Buffer, "error", err)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	m.users--
	if m.users == 0 {
		delete(h.staged, t.Buffer)
	}
}

// copy mounts the volumes for as long as it takes.
func (h *Host) copy(ctx context.Context, node attach.Node, site api.Site, t api.Task, line stage.Line) (model.Outcome, error) {
	mountRoot, token := node.MountRoot, t.Token
	node, t = h.forStaging(node, t)
	mounting, cancel := context.WithTimeout(ctx, max(site.StallLimit, time.Minute))
	defer cancel()
	giveBack, err := h.borrowMounts(mounting, node, t)
	defer func() {
		if writesThrough(node, t) { // MooseFS's client takes over a second to end, while the links are idle
			go giveBack()
		} else {
			giveBack()
		}
	}()
	if err != nil {
		return model.Outcome{Outage: true}, err
	}
	job := stage.Job{
		Staging: t.Staging, Roots: map[string]string{}, CentralRoots: site.CentralRoots,
		MountRoot: mountRoot, Token: token, Persistent: t.Persistent,
		RunServices: t.Action == model.RunServices, NUMA: t.Volumes[""].ZoneOn(h.Name),
	}
	for name := range t.Volumes {
		job.Roots[name] = model.MountPoint(node.MountRoot, t.Token, name)
	}
	_, job.Help = api.Helped(t.Action)
	if !job.Help {
		job.Journal, job.StallLimit = h.journalOf(t.TaskID), site.StallLimit
		err = os.MkdirAll(filepath.Dir(job.Journal), 0o700)
	}
	if err == nil && t.Action == model.StageIn && job.Services.Cache != nil {
		err = backend.MakeDir(filepath.Join(job.Roots[""], model.CacheDir), t.Owner, 0o700)
	}
	if err != nil {
		return model.Outcome{Outage: true}, err
	}
	outcome := stage.Run(ctx, job, line)
	if t.Action == model.RunMove && ctx.Err() == nil {
		_ = os.Remove(job.Journal) // or else it goes with the buffer
	}
	return outcome, nil
}

func writesThrough(node attach.Node, t api.Task) bool {
	for _, v := range t.Volumes {
		if _, does := node.Backends[v.Backend].(backend.WriteThrough); !does {
			return false
		}
	}
	return true
}

// journalOf names a file that all attempts at a copy share.
func (h *Host) journalOf(t api.TaskID) string {
	name := string(t.Action)
	if t.Action == model.RunMove {
		name = fmt.Sprint(name, ".", t.Attempt)
	}
	return filepath.Join(h.JournalDir, string(t.Buffer), name)
}
