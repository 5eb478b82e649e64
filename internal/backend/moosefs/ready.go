package moosefs

import (
	"context"
	"errors"
	"fmt"

	"dataaccelerator/internal/buffer"
)

// awaitChunkservers waits until the master offers the room of every slice.
// Writes succeed earlier than that, but only on some of the drives.
func (p part) awaitChunkservers(ctx context.Context) error {
	return retry(ctx, startLimit, func() error {
		m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
		if err != nil {
			return err
		}
		defer m.close()
		sizes, err := m.chunkserverSizes()
		if err != nil {
			return err
		}
		// Sizes are only compared closely enough to notice a missing slice.
		slack := Cost.MinSlice / 2
		var sum buffer.Size
		for _, c := range chunkservers(p.Slices) {
			var want buffer.Size
			for _, i := range c.indexes {
				want += p.Slices[i].Length - logSize
			}
			if sizes[c.address()] < want-slack {
				return fmt.Errorf("the chunkserver on %s (%s) has not joined the master on %s; "+
					"can the two hosts reach each other on the buffers' ports?", c.Host, c.address(), p.host.Name)
			}
			sum += sizes[c.address()]
		}
		total, err := m.totalSize()
		if err == nil && total < sum-slack {
			err = errors.New("the master has not counted all of its chunkservers")
		}
		return err
	})
}

// tune makes the master enforce and show the volume's present capacity.
func (p part) tune(ctx context.Context) error {
	if p.Made > 0 {
		if _, err := writePrivate(p.masterFile("master.cfg"), p.masterSettings(len(p.Slices))); err != nil {
			return err
		}
		if err := p.reloadMaster(ctx); err != nil {
			return err
		}
	}
	if err := p.enrolAbsentee(ctx); err != nil {
		return fmt.Errorf("enrol the absent chunkserver: %w", err)
	}
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer m.close()
	if err := m.logIn(p.KeyFor(buffer.OwnAccess)); err != nil {
		return err
	}
	return errors.Join(m.keepOneCopy(), m.keepNoTrash(), m.showCapacity(p.Capacity), m.logOut())
}

// enrolAbsentee introduces a chunkserver without room, which never comes back.
//
// The master passes over a chunkserver unless it has 640MiB free for each chunk
// being written to it. If that leaves none, it answers "no space", however empty
// the volume is; but while a chunkserver is away, it answers "try again".
// A volume that is really full is told by another test, against RESERVE_SPACE.
func (p part) enrolAbsentee(ctx context.Context) error {
	m, err := dialMaster(ctx, masterAddress(p.Volume, chunkserverPort))
	if err != nil {
		return err
	}
	defer m.close()
	return m.enrolChunkserver(p.serverKey(), p.Port+metaloggerPort)
}
