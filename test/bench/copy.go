package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A copyTool is a command that takes SOURCE/. and DESTINATION after its arguments.
type copyTool struct {
	name string
	args []string
}

// copyTools has dacctl first. It has cpz, xcp and dcp where they are installed, and tries dcp with ranks up to so many for each core.
func copyTools(dacctl string, ranksPerCore int) ([]copyTool, error) {
	tools := []copyTool{
		{"dacctl copy", []string{dacctl, "copy"}},
		{"cp -a", []string{"cp", "-a"}},
		{"rsync -a", []string{"rsync", "-a"}},
		{"rclone copy --transfers 16", []string{"rclone", "copy", "--transfers", "16"}},
		{"rclone copy --transfers 128", []string{"rclone", "copy", "--transfers", "128"}},
	}
	for _, tool := range tools[1:] {
		if _, err := exec.LookPath(tool.args[0]); err != nil {
			return nil, fmt.Errorf("%w; install Debian's packages rsync and rclone", err)
		}
	}
	for _, tool := range []copyTool{{"cpz", []string{"cpz"}}, {"xcp -r", []string{"xcp", "-r", "--no-progress"}}} {
		if path, found := optionalTool(tool.args[0]); found {
			tool.args[0] = path
			tools = append(tools, tool)
		}
	}
	dcp, found := optionalTool("dcp")
	for ranks := 1; found && ranks <= ranksPerCore*runtime.NumCPU(); ranks *= 2 {
		tools = append(tools, copyTool{fmt.Sprintf("dcp -p, %d ranks", ranks), []string{
			"mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
			"-np", fmt.Sprint(ranks), dcp, "--quiet", "--preserve",
		}})
	}
	return tools, nil
}

// optionalTool returns a program's whole path, since a lab's hosts have a PATH of their own.
func optionalTool(name string) (path string, found bool) {
	path, err := exec.LookPath(name)
	if err != nil {
		progress("%s is not on PATH, and is left out", name)
	}
	return path, err == nil
}

// overFastest names a goal, and owns up to any missing rivals.
func overFastest(tools []copyTool, goal string) string {
	missing := slices.DeleteFunc([]string{"cpz", "xcp", "dcp"}, func(name string) bool {
		return slices.ContainsFunc(tools, func(t copyTool) bool { return strings.HasPrefix(t.name, name) })
	})
	if len(missing) > 0 {
		return goal + ", WITHOUT " + strings.Join(missing, ", ")
	}
	return goal
}

const fastestOther = "speed over the fastest other tool's"

// copySuite times dacctl copy beside its rivals, on each workload.
func copySuite(ctx context.Context, s settings) (results []result, err error) {
	tools, err := copyTools(s.dacctl, 2)
	if err != nil {
		return nil, err
	}
	for _, w := range workloads {
		if !s.wants(w.name) {
			continue
		}
		more, err := timeWorkload(ctx, s, w, tools)
		if err != nil {
			return results, err
		}
		results = append(results, more...)
	}
	return results, nil
}

func timeWorkload(ctx context.Context, s settings, w workload, tools []copyTool) ([]result, error) {
	source := filepath.Join(s.from, w.name)
	defer os.RemoveAll(source)
	if err := w.make(ctx, source); err != nil {
		return nil, err
	}
	want, err := digest(source)
	if err != nil {
		return nil, err
	}
	var trials []trial
	for i, tool := range tools {
		trials = append(trials, trial{tool.name, func(round int) (float64, error) {
			destination := filepath.Join(s.to, fmt.Sprintf("%s-%d-%d", w.name, round, i))
			if !w.isTree {
				defer os.RemoveAll(destination)
			}
			seconds, err := timeFlushed(ctx, s.to, slices.Concat(tool.args, []string{source + "/.", destination})...)
			if err != nil {
				return 0, err
			}
			if got, err := digest(destination); err != nil || got != want {
				return 0, fmt.Errorf("the copy differs from its source (%w)", err)
			}
			return seconds, nil
		}})
	}
	if !w.isTree {
		trials = append(trials, trial{"fio, direct writes", func(int) (float64, error) { return timeDirectWrites(ctx, s.to) }})
	}
	results, err := compare(w.name, "s", s.runs, trials...)
	if err != nil {
		return nil, err
	}
	rivals := slices.Clone(results[1:len(tools)])
	if !w.isTree {
		results[0].atLeast(1, leastRatio(rivals), overFastest(tools, fastestOther))
		results[0].atLeast(0.9, results[len(tools)].Ratio, "speed over fio's")
		return results, nil
	}
	goal := fastestOther
	// cpz has a target of its own, because it does less: it keeps no times, ACLs or attributes.
	if i := slices.IndexFunc(rivals, func(r result) bool { return r.Tool == "cpz" }); i >= 0 {
		results[0].atLeast(1.3, rivals[i].Ratio, "speed over cpz's")
		rivals = slices.Delete(rivals, i, i+1)
		goal += ", apart from cpz"
	}
	results[0].atLeast(1.5, leastRatio(rivals), overFastest(tools, goal))
	return results, nil
}

// timeFlushed times a command and the flush of dir's file system, which starts out quiet.
func timeFlushed(ctx context.Context, dir string, args ...string) (float64, error) {
	if err := command(ctx, "sync", "-f", dir); err != nil {
		return 0, err
	}
	started := time.Now()
	err := command(ctx, args...)
	if err == nil {
		err = command(ctx, "sync", "-f", dir)
	}
	return time.Since(started).Seconds(), err
}

// timeDirectWrites takes fio's own figure, which leaves out its start.
func timeDirectWrites(ctx context.Context, dir string) (float64, error) {
	file := filepath.Join(dir, "fio")
	defer os.Remove(file)
	output, err := exec.CommandContext(ctx, "fio", "--name=drive", "--filename="+file, fmt.Sprint("--size=", largeFileBytes), "--rw=write",
		"--bs=1M", "--direct=1", "--ioengine=libaio", "--iodepth=16", "--end_fsync=1", "--output-format=json").Output()
	if err != nil {
		return 0, fmt.Errorf("%w; is Debian's package fio installed?", err)
	}
	rate, err := fioRate(string(output))
	return largeFileBytes / rate, err
}
