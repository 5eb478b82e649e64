package agent

import (
	"context"
	"errors"
	"fmt"
	"os"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/host/attach"
	"dataaccelerator/internal/model"
)

// Answer does whichever errand e is.
func (h *Host) Answer(ctx context.Context, e protocol.HostRequest) (answer protocol.Answer, err error) {
	switch {
	case e.Examine != nil:
		answer.Findings = h.examine(ctx, *e.Examine)
	case e.Plan != nil:
		answer.Plan, err = h.plan(*e.Plan)
	case e.Recall != "":
		answer.Claim, err = h.recall(e.Recall)
	case e.Queue:
		answer.Queue, err = askSlurm(ctx)
	case e.Chains != nil:
		answer.Chains, err = runChainErrand(ctx, *e.Chains)
	case e.Overlaps != nil:
		answer.Overlaps = findOverlaps(ctx, *e.Overlaps)
	case e.Iperf != nil:
		answer.Rate, err = runIperf(ctx, *e.Iperf)
	case e.Identify != "" && h.Drives != nil:
		answer.Path, err = h.listedPath(ctx, e.Identify)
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

// listedPath returns nothing for a path that leads to none of the listed devices.
func (h *Host) listedPath(ctx context.Context, path string) (string, error) {
	devices, err := h.Drives.List(ctx)
	wanted, _ := os.Stat(path) // adopting says what is wrong with it
	for _, d := range devices {
		if listed, _ := os.Stat(d.Path); wanted != nil && listed != nil && os.SameFile(wanted, listed) {
			return d.Path, nil
		}
	}
	return "", err
}

func (h *Host) plan(v protocol.Volume) (string, error) {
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

func (h *Host) recall(id model.ID) (c *model.Claim, _ error) {
	err := h.withClaims(func(all map[model.ID]*model.Claim) error {
		c = all[id]
		if c == nil {
			return fmt.Errorf("it holds nothing of buffer %q", id)
		}
		return nil
	})
	return c, err
}
