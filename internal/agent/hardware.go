package agent

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/attach"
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

// RunErrand examines this host, spells out a volume, or adopts or forgets a drive.
func (h *Host) RunErrand(ctx context.Context, e api.Errand) (answer api.Answer, err error) {
	switch {
	case e.Examine != nil:
		answer.Findings = h.examine(ctx, *e.Examine)
	case e.Plan != nil:
		answer.Plan, err = h.plan(*e.Plan)
	case e.Drive == "":
	case h.Drives == nil:
		err = errors.New("it does not run the storage role; add that to its configuration")
	case e.Forget:
		err = h.Drives.Forget(ctx, e.Drive)
	default:
		err = h.Drives.Adopt(ctx, e.Adopt, e.Drive, e.Force)
	}
	return answer, err
}

func (h *Host) plan(v buffer.Volume) (string, error) {
	b, err := attach.Node{Backends: h.Backends}.Backend(v)
	if err != nil {
		return "", err
	}
	plan, err := b.Plan(v)
	if err != nil {
		return "", err
	}
	return plan.String(), nil
}

func (h *Host) eraseSlices(ctx context.Context, v buffer.Volume) error {
	var erasures errgroup.Group
	for _, s := range v.All() {
		if s.Host != h.Name || s.Drive == "" {
			continue
		}
		erasures.Go(func() error {
			if h.Drives == nil {
				return fmt.Errorf("drive %s cannot be erased while this host does not run the storage role", s.Drive)
			}
			for _, partition := range s.Partitions() {
				if err := h.Drives.Erase(ctx, partition); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return erasures.Wait()
}
