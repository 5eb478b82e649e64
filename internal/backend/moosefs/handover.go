package moosefs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// HandOver waits for none of the daemons' ticks. The master hears of the stretched slices within a second,
// and until then their first room takes the writes, or roomDummy's offer makes the writers wait.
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

// stretch grows a chunkserver's file systems, unless it offers all of their room. An idle one looks at
// their sizes only once a minute, or when they have been marked for removal and then unmarked.
func (p part) stretch(ctx context.Context, c chunkserver) error {
	conn, err := dialMaster(ctx, c.address()) // its packets are like a master's
	if err != nil {
		return err
	}
	defer conn.close()
	offersAll := func(l listing, marked bool) bool { return !marked && p.isWhole(c, l) && l.used < l.total }
	if l, marked, err := conn.ownListing(); err != nil || offersAll(l, marked) {
		return err
	}
	reload := func(drives string, done func(listing, bool) bool) error {
		_, path := p.chunkserverFiles(c)
		if _, err := backend.WritePrivate(path, drives); err != nil {
			return err
		}
		p.signal(c, unix.SIGHUP)
		return wait.Retry(ctx, listenLimit, func() error {
			l, marked, err := conn.ownListing()
			if err == nil && !done(l, marked) {
				return fmt.Errorf("the chunkserver at %s has not read its list of slices", c.address())
			}
			return wait.Final(err)
		})
	}
	// Meanwhile they show no room, so that their figures tell when the second list has taken effect.
	var removal strings.Builder
	for _, i := range c.indexes {
		fmt.Fprintf(&removal, "*~%s -%dB\n", p.chunkDir(i), int64(allRoom))
	}
	if err := reload(removal.String(), func(_ listing, marked bool) bool { return marked }); err != nil {
		return err
	}
	for _, i := range c.indexes {
		if err := p.fileSystem(i).Grow(); err != nil {
			return err
		}
	}
	daemon, err := openProcess(p.pidOf(c))
	if err != nil {
		return fmt.Errorf("find the chunkserver at %s: %w", c.address(), err)
	}
	defer daemon.release()
	defer daemon.hurry()()
	return reload(p.driveList(c), offersAll)
}

func (p part) changeOwner(ctx context.Context) error {
	if err := wait.Retry(ctx, listenLimit, func() error { return p.openMaster(ctx, false) }); err != nil {
		return err
	}
	// A master that reads new exports ends its sessions, so that must be over before anybody mounts.
	if err := wait.Retry(ctx, listenLimit, func() error { return p.checkMaster(ctx) }); err != nil {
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

// checkMaster reports whether the master has all of its chunkservers, and takes guests for the new owner.
func (p part) checkMaster(ctx context.Context) error {
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer m.close()
	list, err := m.chunkserverList()
	if err != nil {
		return err
	}
	for _, c := range chunkservers(p.Slices) {
		if list[c.address()].total == 0 {
			return fmt.Errorf("the spare's chunkserver on %s (%s) offers its master no room", c.Host, c.address())
		}
	}
	if err := m.logIn(p.KeyFor(model.GuestRead)); err != nil {
		return err
	}
	if m.actsAs != (model.User{UID: p.Owner.UID, GID: p.Owner.GID}) {
		err = errors.New("the master has not read its new exports")
	}
	return errors.Join(err, m.logOut())
}
