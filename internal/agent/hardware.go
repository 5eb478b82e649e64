package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/attach"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/files"
	"dataaccelerator/internal/wait"
)

// Drives is a storage server's devices.
type Drives interface {
	List(ctx context.Context) ([]buffer.Device, error)
	Adopt(ctx context.Context, path string, id buffer.DriveID, force bool) error
	Forget(ctx context.Context, id buffer.DriveID) error
	// Erase makes a slice's bytes unreadable, and removes its device.
	Erase(ctx context.Context, s buffer.Slice) error
	// Count returns a partition's running counts, without waiting for its drive.
	Count(s buffer.Slice) (_ buffer.IO, found bool)
	// Probe tries a slice's drive, and changes no byte. It may find buffer.ErrDriveFailed or ErrDriveAbsent.
	Probe(ctx context.Context, s buffer.Slice) error
}

// Inventory describes this host.
func (h *Host) Inventory(ctx context.Context) (inventory api.Inventory, err error) {
	inventory.HostFacts, inventory.Boot = h.Facts, h.Boot
	if h.Drives != nil {
		if inventory.Devices, err = h.Drives.List(ctx); err != nil {
			return inventory, err
		}
	}
	for i, d := range inventory.Devices {
		if _, err := os.Stat(h.unerasedMark(d.ID)); err == nil {
			inventory.Devices[i].Warning = "it holds data that could not be erased; remove it, and adopt it again"
		}
	}
	inventory.Holdings, err = h.holdings()
	return inventory, err
}

// RunErrand does whichever errand e is.
func (h *Host) RunErrand(ctx context.Context, e api.Errand) (answer api.Answer, err error) {
	switch {
	case e.Examine != nil:
		answer.Findings = h.examine(ctx, *e.Examine)
	case e.Plan != nil:
		answer.Plan, err = h.plan(*e.Plan)
	case e.Recall != "":
		answer.Claim, err = h.recall(e.Recall)
	case e.Queue:
		answer.Queue, err = askSlurm(ctx)
	case e.Iperf != nil:
		answer.Rate, err = runIperf(ctx, *e.Iperf)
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

// failedLimit bounds the attempt to erase a slice of a quarantined drive, which may hang.
const failedLimit = 30 * time.Second

func (h *Host) eraseSlices(ctx context.Context, v buffer.Volume) error {
	own, err := h.erasable(v)
	if err != nil {
		return err
	}
	var erasures errgroup.Group
	for _, s := range own {
		erasures.Go(func() error {
			if !s.Failed {
				return h.eraseSlice(ctx, s)
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if err := wait.Within(ctx, failedLimit, func() error { return h.eraseSlice(ctx, s) }); err != nil {
				slog.Warn("a failed drive may still hold a buffer's data", "buffer", v.ID, "error", err)
				return errors.Join(os.WriteFile(h.unerasedMark(s.Drive), nil, 0o600), files.FlushDir(filepath.Dir(h.TermFile)))
			}
			return nil
		})
	}
	return erasures.Wait()
}

// unerasedMark keeps a drive out of service whatever the records say. Adopting it again gives it another id.
func (h *Host) unerasedMark(id buffer.DriveID) string {
	return filepath.Join(filepath.Dir(h.TermFile), "unerased-"+url.PathEscape(string(id)))
}

func (h *Host) eraseSlice(ctx context.Context, s buffer.Slice) error {
	if h.Drives == nil {
		return fmt.Errorf("drive %s cannot be erased while this host does not run the storage role", s.Drive)
	}
	for _, partition := range s.Partitions() {
		if err := h.Drives.Erase(ctx, partition); err != nil {
			return err
		}
	}
	return nil
}

// probe finds the drives that are to blame for a failure. One that is absent
// may come back with data, so it counts only against a volume that has none.
func (h *Host) probe(ctx context.Context, v buffer.Volume, empty bool) map[buffer.DriveID]string {
	own, _ := h.erasable(v) // without the claims, no slice is known to be safe to touch
	faults := map[buffer.DriveID]string{}
	for _, s := range own {
		if h.Drives == nil || ctx.Err() != nil || faults[s.Drive] != "" {
			continue
		}
		if err := h.Drives.Probe(ctx, s.Data()); errors.Is(err, buffer.ErrDriveFailed) || empty && errors.Is(err, buffer.ErrDriveAbsent) {
			faults[s.Drive] = err.Error()
		}
	}
	return faults
}
