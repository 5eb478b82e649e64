package agent

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// Drives is a storage server's devices.
type Drives interface {
	List(ctx context.Context) ([]buffer.Device, error)
	Adopt(ctx context.Context, path string, id buffer.DriveID, force bool) error
	Forget(ctx context.Context, id buffer.DriveID) error
	// Erase makes a slice's bytes unreadable, and removes its device.
	Erase(ctx context.Context, s buffer.Slice) error
}

// Inventory describes this host.
func (h *Host) Inventory(ctx context.Context) (inventory api.Inventory, err error) {
	inventory.HostFacts = h.Facts
	if h.Drives != nil {
		inventory.Devices, err = h.Drives.List(ctx)
	}
	return inventory, err
}

// RunErrand examines this host, or adopts or forgets a drive.
func (h *Host) RunErrand(ctx context.Context, e api.Errand) ([]api.Finding, error) {
	switch {
	case e.Examine != nil:
		return h.examine(ctx, *e.Examine), nil
	case e.Drive == "":
		return nil, nil
	case h.Drives == nil:
		return nil, errors.New("it does not run the storage role; add that to its configuration")
	case e.Forget:
		return nil, h.Drives.Forget(ctx, e.Drive)
	}
	return nil, h.Drives.Adopt(ctx, e.Adopt, e.Drive, e.Force)
}

func (h *Host) eraseSlices(ctx context.Context, v buffer.Volume) error {
	var erasures errgroup.Group
	for _, s := range v.Slices {
		if s.Host != h.Name || s.Drive == "" {
			continue
		}
		erasures.Go(func() error {
			if h.Drives == nil {
				return fmt.Errorf("drive %s cannot be erased while this host does not run the storage role", s.Drive)
			}
			return h.Drives.Erase(ctx, s)
		})
	}
	return erasures.Wait()
}
