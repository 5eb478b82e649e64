package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// memorySuite measures the peak resident memory of dacctl copy on a million
// empty files: in a first attempt that one file fails, and in the retry.
func memorySuite(ctx context.Context, s settings) ([]result, error) {
	source, destination := filepath.Join(s.from, "million"), filepath.Join(s.to, "million")
	defer os.RemoveAll(source)
	if err := randomFiles(1000, 1000, 0)(ctx, source); err != nil {
		return nil, err
	}
	obstacle := filepath.Join(destination, "dir0", "file0")
	if err := os.MkdirAll(obstacle, 0o755); err != nil {
		return nil, err
	}
	first, err := command(ctx, s.dacctl, "copy", source, destination)
	if first == nil || first.ExitCode() != 1 {
		return nil, fmt.Errorf("the first attempt should fail on one file, but ended with %v: %w", first, err)
	}
	if err := os.Remove(obstacle); err != nil {
		return nil, err
	}
	retry, err := command(ctx, s.dacctl, "copy", source, destination)
	if err != nil {
		return nil, err
	}
	peak := func(tool string, process *os.ProcessState) result {
		kib := process.SysUsage().(*syscall.Rusage).Maxrss
		return result{Workload: "million-files", Tool: tool, Unit: "MiB", Samples: []float64{float64(kib) / 1024}}
	}
	return summarise([]result{peak("dacctl copy", first), peak("dacctl copy, resumed", retry)}), nil
}
