package moosefs

import (
	"context"
	"errors"
	"fmt"

	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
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

// sizeSlack is how closely sizes are compared: only enough to notice a missing slice.
var sizeSlack = Cost.MinSlice / 2

// isWhole reports whether a chunkserver is connected, and has read the chunks of all its slices.
func (p part) isWhole(c chunkserver, l listing) bool {
	var want model.Size
	for _, i := range c.indexes {
		want += p.Slices[i].Length - xfs.LogSize
	}
	return l.total >= want-sizeSlack
}

func (p part) checkChunkservers(m *master) error {
	list, err := m.chunkserverList()
	if err != nil {
		return err
	}
	sum := list[masterAddress(p.Volume, roomDummy)].total
	for _, c := range chunkservers(p.Slices) {
		if !p.isWhole(c, list[c.address()]) {
			return fmt.Errorf("the chunkserver on %s (%s) has not joined the master on %s; "+
				"can the two hosts reach each other on the buffers' ports?", c.Host, c.address(), p.host.Name)
		}
		sum += list[c.address()].total
	}
	sums, err := m.totals()
	if err == nil && sums.size < sum-sizeSlack {
		err = errors.New("the master has not counted all of its chunkservers")
	}
	return err
}

// tune makes the master enforce and show the volume's present capacity.
func (p part) tune(ctx context.Context) error {
	if err := p.openMaster(ctx, false); err != nil {
		return err
	}
	return p.asOwner(ctx, func(m *master) error {
		return errors.Join(m.keepOneCopy(), m.keepTrash(), m.showCapacity(p.Capacity), p.reserveMetadataRoom())
	})
}

func (p part) asOwner(ctx context.Context, work func(*master) error) error {
	m, err := dialMaster(ctx, masterAddress(p.Volume, clientPort))
	if err != nil {
		return err
	}
	defer m.close()
	if err := m.logIn(p.KeyFor(model.OwnAccess)); err != nil {
		return err
	}
	return errors.Join(work(m), m.logOut())
}
