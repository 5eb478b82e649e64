package stage

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// garbagePercent is below Go's 100, which would double the memory of a large manifest and journal. They hold no
// pointers, so collecting more often costs little.
const garbagePercent = 20

func (t *task) copy(ctx context.Context) (model.Transfer, error) {
	debug.SetGCPercent(garbagePercent)
	p, err := t.plan(ctx)
	if err != nil {
		return model.Transfer{}, err
	}
	t.planned = p.items
	var transfer model.Transfer
	if len(p.items) > 0 {
		options := mover.Options{
			StallLimit: t.StallLimit,
			SpareAfter: t.SpareAfter,
			Scratch:    !p.out && !p.usesPersistent && !t.Live,
			Progress:   t.record,
			Verify:     t.Verify,
			Rate:       t.rate.Load,
			Post:       t.post(),
			PassOver:   t.passOver(),
		}
		options.View = p.bounds.view
		if p.out {
			options.KeepExisting = t.PossibleLoss
		}
		options.RoundTrip = t.roundTrip(p.out)
		if t.Journal != "" {
			options.JournalFile = os.NewFile(journalDescriptor, "journal")
		}
		transfer, err = mover.Copy(ctx, p.items, options)
		if err != nil {
			err = oneLine{err}
		}
	}
	if p.failureCount == 0 {
		return transfer, err
	}
	transfer.Verified = false
	failures := append(p.failures, transfer.Failures...)
	transfer.Failures = failures[:min(len(failures), model.MaxListed)]
	transfer.FailureCount += p.failureCount
	if err != nil {
		return transfer, fmt.Errorf("%w; %w", planError{p}, err)
	}
	return transfer, planError{p}
}
