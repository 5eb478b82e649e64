package dacctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/tool/bench"
)

const partSuffix = ".part"

// onNewBuffers runs a job for each count of servers, with this program inside it.
func (b *benchRun) onNewBuffers(ctx context.Context) (*bench.Report, error) {
	report, counts := bench.NewReport(filepath.Base(b.output), "", b.Settings), b.servers
	if counts == nil {
		counts = []int{0}
	}
	for _, servers := range slices.Compact(slices.Sorted(slices.Values(counts))) {
		part, err := b.runJob(ctx, servers)
		if err != nil {
			return report, err
		}
		if len(part.Results) > 0 && servers > 0 && part.Results[0].Servers != servers {
			got := part.Results[0].Servers
			report.Note("A buffer that asked for %d servers got %d.", servers, got)
			if slices.ContainsFunc(report.Results, func(r bench.Result) bool { return r.Servers == got }) {
				continue
			}
		}
		report.Add(part)
		report.Target = part.Target
	}
	return report, nil
}

func (b *benchRun) directive(ctx context.Context, servers int) (string, error) {
	if b.path != "" {
		return "", nil
	}
	pool, err := findPool(ctx, b.pool)
	if err != nil {
		return "", err
	}
	bytes, files := b.Room()
	if b.capacity == 0 && b.Stonewall >= bench.FullStonewall && slices.Contains(b.Suites, "io500") {
		return "", exit.Usagef("a full io500 writes for 300 s at a time; give --capacity for that, or shorten it with --stonewall")
	}
	// A buffer can spread over only as many drives as it has grains.
	const drivesInAServer = 12
	capacity := cmp.Or(b.capacity, max(pool.Needs(bytes, files), min(pool.Grain*model.Size(max(servers, 1)*drivesInAServer), pool.Total/4)))
	capacity = max(capacity, pool.Grain*model.Size(servers)).RoundUp(pool.Grain)
	line := jobdwLine(capacity, pool)
	if servers > 0 {
		line += fmt.Sprint(" ", model.ServersHint, "=", servers)
	}
	return line, nil
}

// innerArguments repeats the flags that say what to run.
func (b *benchRun) innerArguments() []string {
	args := append([]string{"bench", "--part", "--output=" + b.output + partSuffix, "--central=" + b.central}, b.Suites...)
	b.cmd.Flags().Visit(func(f *pflag.Flag) {
		if slices.Contains([]string{"processes", "files", "seconds", "stonewall", "tools", "mpi", "buffered", "raw"}, f.Name) {
			value := f.Value.String()
			if list, isList := f.Value.(pflag.SliceValue); isList {
				value = strings.Join(list.GetSlice(), ",")
			}
			args = append(args, "--"+f.Name+"="+value)
		}
	})
	args = append(args, "--size="+b.Size.Exact())
	if b.limit > 0 {
		args = append(args, "--limit="+b.limit.Exact())
	}
	if b.path != "" {
		return append(args, "--path="+b.path)
	}
	return append(args, "--in-job")
}

func (b *benchRun) runJob(ctx context.Context, servers int) (*bench.Report, error) {
	directive, err := b.directive(ctx, servers)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	script := b.output + partSuffix + ".sh"
	result := b.output + partSuffix + ".json"
	log := b.output + ".log"
	defer os.Remove(script)
	defer os.Remove(result)
	// Every word is an argument, so no shell reads a path.
	text := "#!/bin/sh\n#SBATCH --job-name=dacctl-bench\n" + directive + "\nexec \"$@\"\n"
	if err := errors.Join(os.RemoveAll(result), os.WriteFile(script, []byte(text), 0o600)); err != nil {
		return nil, err
	}
	args := append([]string{script, self}, b.innerArguments()...)
	if b.slurm {
		err = b.submit(ctx, log, args)
	} else {
		job := exec.CommandContext(ctx, self, append([]string{"run"}, args...)...)
		job.Stderr = b.cmd.ErrOrStderr()
		job.Cancel = func() error { return job.Process.Signal(syscall.SIGTERM) }
		err = job.Run()
	}
	part, missing := bench.Load(result)
	if missing != nil {
		return nil, fmt.Errorf("the job left no results: %w", cmp.Or(err, missing))
	}
	return part, context.Cause(ctx)
}

// submit returns when the job has ended. An interrupt cancels it.
func (b *benchRun) submit(ctx context.Context, log string, args []string) error {
	tasks := (slices.Max(b.Processes) + b.nodes - 1) / b.nodes
	options := []string{
		"sbatch", "--parsable", fmt.Sprint("--nodes=", b.nodes), fmt.Sprint("--ntasks-per-node=", tasks), "--overcommit",
		"--output=" + strings.ReplaceAll(log, "%", "%%"), "--open-mode=append",
	}
	answer, err := outputOf(ctx, slices.Concat(options, b.sbatch, args)...)
	if err != nil {
		return err
	}
	id, _, _ := strings.Cut(answer, ";")
	notef(b.cmd.ErrOrStderr(), "waiting for job %s; it logs to %s", id, log)
	for sleep(ctx, time.Second) == nil {
		state, err := outputOf(ctx, "squeue", "--noheader", "--jobs="+id, "--format=%T %r")
		ended := err == nil && state == ""
		forgotten := err != nil && strings.Contains(err.Error(), "Invalid job id")
		stuck := strings.Contains(state, "Held") || strings.Contains(state, "burst_buffer")
		switch {
		case ended || forgotten:
			return fmt.Errorf("see %s", log) // the caller reports this only if the job left no results
		case strings.HasPrefix(state, "PENDING") && stuck:
			_, _ = outputOf(ctx, "scancel", id) // the user needs the job's reason, not scancel's
			return fmt.Errorf("job %s could not start: %s", id, state)
		}
	}
	_, err = outputOf(context.WithoutCancel(ctx), "scancel", id)
	return errors.Join(context.Cause(ctx), err)
}
