package moosefs

import (
	"context"
	"errors"
	"fmt"

	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/supervise"
	"dataaccelerator/internal/wait"
)

// awaitChunkservers waits until the master is open, and offers the room of every slice.
// Writes succeed earlier than that, but only on some of the drives.
func (p part) awaitChunkservers(ctx context.Context) error {
	return wait.Retry(ctx, startLimit, func() error {
		m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
		if err != nil {
			return fmt.Errorf("%w; its log ends: %s", err, supervise.LogTail(p.masterFile("")))
		}
		defer m.close()
		return p.checkChunkservers(m)
	})
}

func (p part) checkChunkservers(m *master) error {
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
			want += p.Slices[i].Length - xfs.LogSize
		}
		if sizes[c.address()] < want-slack {
			return fmt.Errorf("the chunkserver on %s (%s) has not joined the master on %s; "+
				"can the two hosts reach each other on the buffers' ports?", c.Host, c.address(), p.host.Name)
		}
		sum += sizes[c.address()]
	}
	total, _, err := m.room()
	if err == nil && total < sum-slack {
		err = errors.New("the master has not counted all of its chunkservers")
	}
	return err
}

// tune makes the master enforce and show the volume's present capacity.
func (p part) tune(ctx context.Context) error {
	if err := p.openMaster(ctx); err != nil {
		return err
	}
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer m.close()
	if err := errors.Join(p.tendAbsentee(ctx, m), p.shieldMetadata()); err != nil {
		return err
	}
	if err := m.logIn(p.KeyFor(buffer.OwnAccess)); err != nil {
		return err
	}
	return errors.Join(m.keepOneCopy(), m.keepNoTrash(), m.showCapacity(p.Capacity), m.logOut())
}
