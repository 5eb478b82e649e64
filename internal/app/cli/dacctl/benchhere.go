package dacctl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/tool/bench"
)

// here runs the suites from this process, on --path or on this job's buffer.
func (b *benchRun) here(ctx context.Context) (_ *bench.Report, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	place := bench.Place{
		Dir: b.path, Central: b.central,
		Progress: func(format string, args ...any) { notef(b.cmd.ErrOrStderr(), format, args...) },
		Stage: func(ctx context.Context, from, to string) error {
			_, err := outputOf(ctx, self, "copy", from, to)
			return err
		},
	}
	if list := os.Getenv("SLURM_JOB_NODELIST"); list != "" {
		nodes, err := outputOf(ctx, "scontrol", "show", "hostnames", list)
		place.Nodes = strings.Fields(nodes)
		if err != nil {
			return nil, err
		}
	}
	report, limit := bench.NewReport(filepath.Base(b.output), "The directory "+b.path, b.Settings), b.limit
	if b.inJob {
		status, err := b.enterBuffer(ctx, self, &place)
		if err != nil {
			return nil, err
		}
		report.Target = fmt.Sprintf("A buffer of %s in pool %s", status.Capacity, status.Pool)
		limit = cmp.Or(limit, status.ServerLinks)
		if b.limit == 0 && status.NodeLink > 0 {
			limit = min(limit, status.NodeLink*model.Size(max(len(place.Nodes), 1)))
		}
	}
	if info, err := os.Stat(place.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is no directory; give --path one that exists", place.Dir)
	}
	if limit > 0 {
		report.Limits[place.Servers] = limit
	} else {
		report.Note("The hardware's limit is not drawn. Give --limit, or on a cluster have root run: dacctl bench network")
	}
	if b.raw {
		dir := strings.TrimSuffix(b.output, partSuffix) + ".raw"
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
		place.Raw = func(name string, output []byte) {
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d-%s", place.Servers, name)), output, 0o666); err != nil {
				place.Progress("warning: %v", err)
			}
		}
	}
	bench.Run(ctx, b.Settings, place, report)
	return report, nil
}

// enterBuffer points a place at this job's buffer, whose servers then do the staging.
func (b *benchRun) enterBuffer(ctx context.Context, self string, place *bench.Place) (api.Status, error) {
	job := enclosingJob()
	place.Dir = os.Getenv(model.Location{}.Variable())
	if job == "" || place.Dir == "" {
		return api.Status{}, errors.New("--in-job needs a job with a #DW jobdw line")
	}
	_, status, err := lookUp(ctx, job)
	place.Servers = len(status.Servers)
	place.Stage = func(ctx context.Context, from, to string) error {
		id, err := outputOf(ctx, self, "stage", "in", from, to)
		if err == nil {
			_, err = outputOf(ctx, self, "stage", "wait", id)
		}
		return err
	}
	return status, err
}

func outputOf(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, args[0], args[1:]...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %.400s", filepath.Base(args[0]), err, bytes.TrimSpace(exit.Stderr))
	}
	return strings.TrimSpace(string(output)), err
}
