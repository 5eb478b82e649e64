package bench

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

	"dataaccelerator/internal/model"
)

// A trial is one tool at one number of processes, in a directory of its own.
type trial struct {
	Settings
	Place
	ctx       context.Context
	name      string
	processes int
	// rotation moves each group of processes on by so many nodes, so that it does not read what its own node has cached.
	rotation int
}

func (t trial) try(d driver) (results []Result, err error) {
	t.Dir, err = os.MkdirTemp(t.Dir, "dac-bench-")
	if err != nil {
		return nil, err
	}
	results, err = d.run(t)
	return results, errors.Join(err, os.RemoveAll(t.Dir))
}

// output runs a program in the trial's directory, so that no tool has to be told a path that it might misread.
func (t trial) output(step string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(t.ctx, args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = t.Dir, &stderr, 10*time.Second
	cmd.Env = append(cmd.Environ(), "LC_ALL=C", "SLURM_DISTRIBUTION=cyclic",
		"OMPI_MCA_rmaps_base_mapping_policy=node", "OMPI_MCA_rmaps_base_oversubscribe=1",
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // a launcher then ends its children
	output, err := cmd.Output()
	if t.Raw != nil {
		t.Raw(strings.TrimSuffix(t.name+"-"+step, "-"), output)
	}
	if err != nil {
		tail := string(output[max(len(output)-400, 0):])
		return nil, fmt.Errorf("%s: %w: %.400s", filepath.Base(args[0]), err, strings.TrimSpace(cmp.Or(stderr.String(), tail)))
	}
	return output, nil
}

func (t trial) underMPI(args ...string) ([]byte, error) {
	return t.output("", slices.Concat(t.MPI, []string{"-n", fmt.Sprint(t.processes)}, args)...)
}

// bytesEach is each process's bytes, in whole MiB.
func (t trial) bytesEach() model.Size {
	return max(t.Size/model.Size(t.processes)/model.MiB, 1) * model.MiB
}

func (t trial) filesEach() int { return max(t.Files/t.processes, 1) }
