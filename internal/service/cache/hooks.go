package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"dataaccelerator/internal/service"
)

func settingsFor(w service.Work) (Settings, error) {
	s, err := service.Decode[settings](w.Settings)
	return Settings{
		Dir: w.To, Capacity: w.Takeover.Room, ReadOnly: s.ReadOnly,
		Slots: filepath.Join(w.Top, slotsDir), Job: w.JobID, SpareAfter: w.SpareAfter, PossibleLoss: w.PossibleLoss,
		Options: w.CopyOptions, Note: func(text string) { w.Note("cache: " + text) },
	}, err
}

func serverFor(ctx context.Context, w service.Work) (*Server, error) {
	s, err := settingsFor(w)
	if err != nil {
		return nil, err
	}
	return Load(ctx, s)
}

// Begin checks that the user can enter the central directory.
func (Service) Begin(_ context.Context, w service.Work) error {
	if _, err := os.Stat(w.To + "/."); err != nil {
		return fmt.Errorf("pfs=%s: %w", w.To, errors.Unwrap(err))
	}
	return nil
}

// Run serves the nodes.
func (Service) Run(ctx context.Context, w service.Work) error {
	server, err := serverFor(ctx, w)
	if err != nil {
		return err
	}
	return server.Serve(ctx, w.Address)
}

// Finish writes back what is left.
func (Service) Finish(ctx context.Context, w service.Work) error {
	server, err := serverFor(ctx, w)
	if err != nil {
		return err
	}
	result, err := server.Finish(ctx)
	reportResult(w, result)
	return cmp.Or(err, ctx.Err())
}

// Undo takes back the write-backs that were cut short.
func (Service) Undo(ctx context.Context, w service.Work) error {
	s, err := settingsFor(w)
	if err != nil {
		return err
	}
	result, err := Abandon(ctx, s)
	reportResult(w, result)
	return cmp.Or(err, ctx.Err())
}

func reportResult(w service.Work, result Result) {
	for _, p := range result.Conflicts {
		w.Conflict(p.Path, p.Reason)
	}
	for _, p := range result.Warnings {
		w.Warn(p.Path, p.Reason)
	}
	for _, p := range result.Failures {
		w.Fail(p.Path, p.Reason)
	}
}

// Unsaved lists what has not been written back, under the names that the job gave it.
func (Service) Unsaved(top string) (found []service.UnsavedFile, _ error) {
	all, err := ListUnsaved(filepath.Join(top, slotsDir))
	taken := map[string]bool{}
	for _, f := range all {
		if taken[f.Path] {
			f.Path += "." + filepath.Base(f.Slot)
		}
		taken[f.Path] = true
		found = append(found, service.UnsavedFile{Path: f.Slot, Name: f.Path})
	}
	return found, err
}
