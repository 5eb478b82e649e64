// Package daemon assembles dacd's roles into a running process.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/agent"
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/directory"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/controller"
	"dataaccelerator/internal/store"
)

// Standalone is a daemon with every role and one pool, all under one directory.
type Standalone struct {
	Dir string
	// Capacity is the pool's; zero means the space that was free at the first start.
	Capacity buffer.Size
	// Operators may act for other users.
	Operators   []uint32
	HoldCommand string

	Hold, StallLimit, LingerLimit, AbandonLimit time.Duration
	// IdleExit, if set, ends the daemon once it has had nothing to do for that long.
	IdleExit time.Duration
}

// standaloneHost names this host in records, so that they outlive a change of host name.
const standaloneHost = "localhost"

// Run serves until ctx ends. Buffers stay as they are for the next start.
func (s Standalone) Run(ctx context.Context) error {
	dir, err := openState(s.Dir)
	if err != nil {
		return err
	}
	defer dir.close()
	poolDir, mountRoot := filepath.Join(dir.path, "pool"), filepath.Join(dir.path, "mnt")
	if err := makeDirs(0o711, poolDir, mountRoot); err != nil {
		return err
	}
	capacity, err := s.capacity(poolDir, dir.socket())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	records, closeStore, err := store.Embed(ctx, dir.etcd())
	if err != nil {
		return err
	}
	defer closeStore()

	group, ctx := errgroup.WithContext(ctx)
	control, err := controller.Open(ctx, records, controller.Settings{
		Pools: []controller.Pool{{
			Name: "default", Backend: directory.Name, Path: poolDir, Grain: buffer.MiB, Capacity: capacity,
		}},
		Site:     api.Site{MountRoot: mountRoot, StallLimit: s.StallLimit, LingerLimit: s.LingerLimit},
		OnlyHost: standaloneHost, Operators: s.Operators,
		Hold: s.Hold, HoldCommand: s.HoldCommand, AbandonLimit: s.AbandonLimit,
		StepLimit: 2 * time.Minute, AbsenceLimit: time.Minute,
		SaveView: func(v api.View) error { return api.SaveView(dir.socket(), v) },
	})
	if err != nil {
		return err
	}
	host := &agent.Host{
		Name: standaloneHost, Backends: map[string]backend.Backend{directory.Name: directory.Backend{}},
		StagingDir: dir.staging(), JournalDir: dir.journals(),
	}
	local, err := listenLocally(dir.socket(), api.Caller{Host: standaloneHost, Roles: buffer.Roles}, control.Handler())
	if err != nil {
		return err
	}
	group.Go(func() error { control.Run(); return nil })
	if err := control.Enrol(ctx, buffer.Host{Name: standaloneHost, Roles: buffer.Roles}); err != nil {
		return err
	}
	group.Go(func() error { linkLocally(ctx, control, standaloneHost, agent.New(ctx, host)); return nil })
	group.Go(func() error { return local.serve(ctx) })
	if s.IdleExit > 0 {
		go func() { local.awaitIdle(ctx, s.IdleExit, control.Idle); stop() }()
	}
	slog.Info("ready", "socket", dir.socket(), "capacity", capacity.String())
	return group.Wait()
}

// linkLocally joins a controller and an agent of one process, until ctx ends.
func linkLocally(ctx context.Context, control *controller.Controller, name string, a *agent.Agent) {
	controllerEnd, hostEnd := api.Pipe(ctx)
	go func() { _ = control.ServeHost(ctx, name, controllerEnd) }() // a pipe breaks only when ctx ends
	_ = a.Follow(ctx, hostEnd)
	a.Wait()
}

func (s Standalone) capacity(poolDir, socket string) (buffer.Size, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(poolDir, &stat); err != nil {
		return 0, fmt.Errorf("measure %s: %w", poolDir, err)
	}
	free := buffer.Size(stat.Bavail) * buffer.Size(stat.Bsize)
	capacity := s.Capacity
	if capacity == 0 {
		capacity = free
		// What is free now leaves out what the last run's buffers have written.
		if view, err := api.LoadView(socket); err == nil && len(view.Pools) > 0 {
			capacity = view.Pools[0].Total
		}
	}
	if s.Capacity > free {
		slog.Warn("the capacity exceeds the free space, so jobs may fill the disk", "capacity", capacity.String(), "free", free.String())
	}
	if capacity < buffer.MiB {
		return 0, fmt.Errorf("a pool of %s is below its grain; free some space or give --capacity 1MiB or more", capacity)
	}
	return capacity / buffer.MiB * buffer.MiB, nil
}
