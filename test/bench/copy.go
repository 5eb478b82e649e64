package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// A copyTool is a command that takes SOURCE/. and DESTINATION after its arguments.
type copyTool struct {
	name string
	args []string
}

// copySuite times dacctl copy beside its rivals, on each workload.
func copySuite(ctx context.Context, s settings) (results []result, err error) {
	tools := []copyTool{
		{"dacctl copy", []string{s.dacctl, "copy"}},
		{"cp -a", []string{"cp", "-a"}},
		{"rsync -aHS", []string{"rsync", "-aHS"}},
		{"rclone copy --transfers 16", []string{"rclone", "copy", "--transfers", "16"}},
	}
	for _, tool := range tools {
		if _, err := exec.LookPath(tool.args[0]); err != nil {
			return nil, fmt.Errorf("%w; run make build, and install Debian's packages rsync and rclone", err)
		}
	}
	for _, w := range workloads {
		if s.only != "" && s.only != w.name {
			continue
		}
		more, err := timeWorkload(ctx, s, w, tools)
		if err != nil {
			return results, fmt.Errorf("%s: %w", w.name, err)
		}
		results = append(results, more...)
	}
	if len(results) == 0 {
		return nil, fmt.Errorf("no workload is called %q; choose large-file, small-files or go-tree", s.only)
	}
	return results, nil
}

func timeWorkload(ctx context.Context, s settings, w workload, tools []copyTool) ([]result, error) {
	source := filepath.Join(s.from, w.name)
	defer os.RemoveAll(source)
	if err := w.make(ctx, source); err != nil {
		return nil, err
	}
	results := make([]result, len(tools))
	for i, tool := range tools {
		results[i] = result{Workload: w.name, Tool: tool.name, Unit: "s"}
	}
	for round := range s.runs {
		fmt.Fprintf(os.Stderr, "%s: round %d of %d\n", w.name, round+1, s.runs)
		for turn := range tools {
			i := (round + turn) % len(tools) // each round starts with another tool
			destination := filepath.Join(s.to, fmt.Sprintf("%s-%d-%d", w.name, round, i))
			took, err := timeCopy(ctx, tools[i], source, destination)
			if err == nil && !w.keepCopies {
				err = os.RemoveAll(destination)
			}
			if err != nil {
				return nil, err
			}
			results[i].Samples = append(results[i].Samples, took.Seconds())
		}
	}
	return summarise(results), nil
}

// timeCopy times one copy and its flush, from a warm source to a quiet
// destination, and then checks the copy.
func timeCopy(ctx context.Context, tool copyTool, source, destination string) (time.Duration, error) {
	want, err := digest(source)
	if err != nil {
		return 0, err
	}
	if _, err := command(ctx, "sync", "-f", source, filepath.Dir(destination)); err != nil {
		return 0, err
	}
	started := time.Now()
	if _, err := command(ctx, slices.Concat(tool.args, []string{source + "/.", destination})...); err != nil {
		return 0, err
	}
	if _, err := command(ctx, "sync", "-f", destination); err != nil {
		return 0, err
	}
	took := time.Since(started)
	got, err := digest(destination)
	if err == nil && got != want {
		err = fmt.Errorf("the copy that %s made differs from its source", tool.name)
	}
	return took, err
}
