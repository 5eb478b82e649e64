package moosefs

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// HandOver waits for none of the daemons' ticks. Until the master has added up the stretched slices, roomDummy's offer stands for them.
func (b *Backend) HandOver(ctx context.Context, v protocol.Volume) error {
	p, err := b.partOf(v)
	if err != nil {
		return err
	}
	if err := b.start(ctx, p, len(v.Slices)); err != nil {
		return err
	}
	return b.withLock(ctx, p.dir, func() error {
		var work errgroup.Group
		for _, c := range p.ownChunkservers(len(p.Slices)) {
			work.Go(func() error { return p.stretch(ctx, c) })
		}
		if p.leads() {
			work.Go(func() error { return p.changeOwner(ctx) })
		}
		return work.Wait()
	})
}

// stretch grows a chunkserver's file systems, unless it has all of its room. It lets go of them meanwhile,
// since it would look at their sizes only once a minute, and take a change for damage.
func (p part) stretch(ctx context.Context, c chunkserver) error {
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer m.close()
	if list, err := m.chunkserverList(); err != nil || p.isWhole(c, list[c.address()]) {
		return err
	}
	pid := p.pidOf(c)
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return fmt.Errorf("find the chunkserver at %s: %w", c.address(), err)
	}
	defer process(fd).release()
	defer hurry(process(fd), pid)()
	reload := func(drives string, done func(listing) bool) error {
		_, path := p.chunkserverFiles(c)
		if _, err := backend.WritePrivate(path, drives); err != nil {
			return err
		}
		p.signal(c, unix.SIGHUP)
		return wait.Retry(ctx, listenLimit, func() error {
			list, err := m.chunkserverList()
			if err == nil && !done(list[c.address()]) {
				return fmt.Errorf("the chunkserver at %s has not read its list of slices", c.address())
			}
			return wait.Final(err)
		})
	}
	if err := reload("\n", func(l listing) bool { return l.total == 0 }); err != nil {
		return err
	}
	for _, i := range c.indexes {
		if err := p.fileSystem(i).Grow(); err != nil {
			return err
		}
	}
	return reload(p.driveList(c), func(l listing) bool { return p.isWhole(c, l) })
}

func (p part) changeOwner(ctx context.Context) error {
	if err := wait.Retry(ctx, listenLimit, func() error { return p.openMaster(ctx, false) }); err != nil {
		return err
	}
	// A master that reads new exports ends its sessions, so that must be over before anybody mounts.
	if err := wait.Retry(ctx, listenLimit, func() error { return p.checkExports(ctx) }); err != nil {
		return err
	}
	err := p.asOwner(ctx, func(m *master) error {
		return errors.Join(m.chown(model.StripedDir, p.Owner), m.chown(model.ManifestDir, p.Owner), m.showCapacity(p.Capacity))
	})
	if err != nil {
		return err
	}
	return wait.Within(ctx, listenLimit, func() error { return p.flush(0) })
}

// checkExports reports whether the master takes guests for the new owner.
func (p part) checkExports(ctx context.Context) error {
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer m.close()
	if err := m.logIn(p.KeyFor(model.GuestRead)); err != nil {
		return err
	}
	if m.actsAs != (model.User{UID: p.Owner.UID, GID: p.Owner.GID}) {
		err = errors.New("the master has not read its new exports")
	}
	return errors.Join(err, m.logOut())
}
