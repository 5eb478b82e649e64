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

	"dataaccelerator/internal/api/protocol"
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

// forStaging returns where and how a copy mounts: under the buffer's identity, which is never reused.
func (h *Host) forStaging(node attach.Node, id model.ID, owner model.User, all protocol.Attachments) (attach.Node, protocol.MountTask) {
	node.MountRoot, node.ExtrasDir = h.StagingDir, ""
	return node, protocol.MountTask{Job: protocol.Job{Token: string(id), Owner: owner}, Attachments: all}
}

// borrowMounts keeps the volumes mounted until giveBack, which must be called even after an error.
func (h *Host) borrowMounts(ctx context.Context, node attach.Node, t protocol.MountTask) (giveBack func(), err error) {
	h.mu.Lock()
	if h.staged == nil {
		h.staged = map[string]*stagingMounts{}
	}
	m := cmp.Or(h.staged[t.Token], &stagingMounts{})
	h.staged[t.Token] = m
	m.users++
	h.mu.Unlock()
	m.changing.Lock()
	defer m.changing.Unlock()
	return func() { h.giveMountsBack(context.WithoutCancel(ctx), m, node, t) }, node.Attach(ctx, t)
}

func (h *Host) giveMountsBack(ctx context.Context, m *stagingMounts, node attach.Node, t protocol.MountTask) {
	m.changing.Lock()
	defer m.changing.Unlock()
	h.mu.Lock()
	last := m.users == 1
	h.mu.Unlock()
	if last {
		ctx, cancel := context.WithTimeout(ctx, unmountLimit)
		defer cancel()
		if err := node.Detach(ctx, t); err != nil {
			slog.Warn("a copy's mounts stay until the buffer is erased", "buffer", t.Token, "error", err)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	m.users--
	if m.users == 0 {
		delete(h.staged, t.Token)
	}
}

// copy mounts the volumes for as long as it takes.
func (h *Host) copy(ctx context.Context, node attach.Node, site protocol.Site, t protocol.Task, line stage.Line) (model.Outcome, error) {
	c, mountRoot := t.Copy, node.MountRoot
	node, mounts := h.forStaging(node, t.Buffer, c.Owner, c.Attachments)
	mounting, cancel := context.WithTimeout(ctx, max(site.StallLimit, time.Minute))
	defer cancel()
	giveBack, err := h.borrowMounts(mounting, node, mounts)
	defer func() {
		if writesThrough(node, mounts) { // MooseFS's client takes over a second to end, while the links are idle
			go giveBack()
		} else {
			giveBack()
		}
	}()
	if err != nil {
		return model.Outcome{Outage: true}, err
	}
	job := stage.Job{
		Staging: c.Staging, Roots: map[string]string{}, CentralRoots: site.CentralRoots,
		MountRoot: mountRoot, NUMA: c.Attachments.Own().ZoneOn(h.Name),
	}
	for _, a := range c.Attachments {
		job.Roots[a.Name] = model.MountPoint(node.MountRoot, mounts.Token, a.Name)
	}
	if job.Help == nil {
		job.Journal, job.StallLimit = h.journalOf(t.TaskID), site.StallLimit
		err = os.MkdirAll(filepath.Dir(job.Journal), 0o700)
	}
	if err == nil && t.Action == model.StageIn && job.Services.Cache != nil {
		err = backend.MakeDir(filepath.Join(job.Roots[""], model.CacheDir), c.Owner, 0o700)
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

func writesThrough(node attach.Node, t protocol.MountTask) bool {
	for _, a := range t.Attachments {
		if _, does := node.Backends[a.Volume.Backend].(backend.WriteThrough); !does {
			return false
		}
	}
	return true
}

// journalOf names a file that all attempts at a copy share.
func (h *Host) journalOf(t protocol.TaskID) string {
	name := string(t.Action)
	if t.Action == model.RunMove {
		name = fmt.Sprint(name, ".", t.Move)
	}
	return filepath.Join(h.JournalDir, string(t.Buffer), name)
}
