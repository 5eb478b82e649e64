package stage

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/cache"
	"dataaccelerator/internal/service/checkpoint"
	"dataaccelerator/internal/transfer/mover"
)

// serviceState is what the services read of the task's payload.
type serviceState struct {
	Out, Undo, RunServices, Objects bool
	RescueTo, PossibleLoss, Address string
	SpareAfter                      time.Time
	planned                         []mover.Item
}

// eachService does one part of every service, and joins the failures.
func (t *task) eachService(part func(service) error) error {
	all, failures := t.services()
	for _, s := range all {
		failures = errors.Join(failures, part(s))
	}
	return failures
}

// beginServices follows a stage-in that succeeded.
func (t *task) beginServices(ctx context.Context) error {
	return t.eachService(func(s service) error { return s.begin(ctx) })
}

// runServices returns only with an error.
func (t *task) runServices(ctx context.Context, run *protocol.RunServices) error {
	t.serviceState = serviceState{RunServices: true, Address: run.Address, PossibleLoss: run.PossibleLoss}
	return t.tend(ctx)
}

// undoServices takes back the services' unfinished writes to central storage.
func (t *task) undoServices(ctx context.Context, undo *protocol.Undo) error {
	t.serviceState = serviceState{Undo: true, PossibleLoss: undo.PossibleLoss}
	return t.beginServices(ctx)
}

// beforeStageOut comes before the stage-out's copy is planned.
func (t *task) beforeStageOut(out *protocol.StageOut) {
	t.serviceState = serviceState{Out: true, PossibleLoss: out.PossibleLoss, SpareAfter: out.SpareAfter}
	if out.Objects {
		t.removeUploads()
	}
}

// finishServices follows a stage-out's copy, however that went.
func (t *task) finishServices(ctx context.Context, _ *protocol.StageOut, planned []mover.Item) error {
	t.planned = planned
	return t.eachService(func(s service) error { return s.finish(ctx) })
}

// serviceSources lists the places in buffers that the services save.
func (t *task) serviceSources() (sources []model.Location) {
	if c := t.Services.Checkpoint; c != nil {
		sources = append(sources, c.Source)
	}
	for _, j := range t.Services.Journals {
		sources = append(sources, j.Source)
	}
	return sources
}

// serviceDestinations lists the central directories that must take writes for the services to finish.
func (t *task) serviceDestinations() []string {
	if c := t.Services.Checkpoint; c != nil {
		return []string{c.Destination}
	}
	return nil
}

// serviceDirectory returns the central directory that a service shows under a name beside the job's mounts, if one does.
func (j Job) serviceDirectory(name string) string {
	if j.Services.Cache != nil && name == model.Beside("", j.Token, model.CacheThing) {
		return j.Services.Cache.Dir
	}
	return ""
}

func (t *task) hasCheckpoints() bool { return t.Services.Checkpoint != nil }

func (t *task) savingLines(stages []model.Stage) string {
	switch {
	case t.Services.Checkpoint == nil:
		return "stage_out lines saved"
	case len(stages) == 0:
		return "checkpoint line, with no checkpoint marked complete, saved"
	}
	return "stage_out and checkpoint lines saved"
}

// addServices accounts for what the services have saved.
func (inv *inventory) addServices() {
	place := func(l model.Location) string {
		return filepath.Join(inv.Roots[l.Persistent], model.StripedDir, l.Path)
	}
	if c := inv.Services.Checkpoint; c != nil {
		accountFor(inv.followed, filepath.Join(place(c.Source), checkpoint.CommitsDir))
		for _, name := range inv.savedCheckpoints() {
			inv.checkpointed = true
			accountFor(inv.saved, filepath.Join(place(c.Source), name))
		}
	}
	for _, j := range inv.Services.Journals {
		accountFor(inv.followed, place(j.Source))
	}
}

// addRescuedServices plans a copy of what the services hold outside the striped and private trees.
func (p *plan) addRescuedServices(top, to string) {
	if p.task.Services.Cache != nil {
		p.addUnsaved(filepath.Join(top, model.CacheDir), to)
	}
}

// addUnsaved plans a copy of what a cache has not written back, under the names that the job gave it.
func (p *plan) addUnsaved(slots, to string) {
	all, err := cache.ListUnsaved(slots)
	if err != nil {
		p.fail(slots, err)
	}
	taken := map[string]bool{}
	for _, f := range all {
		if taken[f.Path] {
			f.Path += "." + filepath.Base(f.Slot)
		}
		taken[f.Path] = true
		p.add(mover.File, to+"/"+f.Path, f.Slot)
	}
}

// copy goes with copyAndServe, its only caller, which nothing calls any more.
func (t *task) copy(context.Context) (model.Transfer, error) { panic("unreachable") }
