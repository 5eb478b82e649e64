package stage

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dataaccelerator/internal/service/checkpoint"
	"dataaccelerator/internal/transfer/mover"
)

// checkpointPause is how soon a complete checkpoint is noticed. Other nodes' writes raise no event.
const checkpointPause = 500 * time.Millisecond

func (t *task) newDrain(source, destination string) *checkpoint.Drain {
	c, remarks := t.Services.Checkpoint, t.newRemarks()
	drain := &checkpoint.Drain{
		Source: source, Destination: destination, Marker: c.Marker, Keep: c.Keep, Persistent: c.Source.Persistent != "",
		Run: t.Run, Job: t.jobID(), Task: t.ArrayTask, View: t.view(), Step: t.step, Warn: remarks.warn, Conflict: remarks.conflict,
	}
	drain.Copy = func(ctx context.Context, from, to string) error {
		options := t.serviceOptions()
		options.Post, options.View = t.post(), drain.View
		transfer, err := mover.Copy(ctx, []mover.Item{{Source: from, Destination: to}}, options)
		for _, p := range slices.Concat(transfer.Warnings, transfer.Skipped) {
			remarks.warn(p.Path, p.Reason)
		}
		return err
	}
	return drain
}

func (t *task) checkpoints(source, destination string) service {
	c, drain := t.Services.Checkpoint, t.newDrain(source, destination)
	finish := drain.Finish
	if t.Out && t.isStagedOut(routeOf(source, destination)) {
		finish = drain.FinishClaims
	}
	pass := func(ctx context.Context) (note string, _ error) {
		drained, unfinished, err := drain.Once(ctx)
		if len(unfinished) > 0 {
			note = fmt.Sprintf("checkpoint %s changed after it was marked complete, and waits to be marked again", unfinished[0])
		} else if drained != "" {
			note = fmt.Sprintf("checkpoint %s reached central storage at %s", drained, time.Now().Format(time.DateTime))
		}
		return note, err
	}
	return service{
		begin:  drain.Restore,
		run:    func(ctx context.Context) error { return t.every(ctx, c.Line, checkpointPause, pass) },
		finish: finish,
	}
}

// savedCheckpoints names the entries of the source that this run has saved. If it cannot tell, they count as unsaved.
func (t *task) savedCheckpoints() []string {
	names, _ := (&checkpoint.Drain{Destination: t.Services.Checkpoint.Destination, Run: t.Run, Job: t.jobID(), Step: t.step}).Saved()
	return names
}
