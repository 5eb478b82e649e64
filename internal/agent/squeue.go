package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
)

var jobIDs = regexp.MustCompile(`^[0-9\s]*$`)

// askSlurm lists every job that Slurm has not forgotten, ended ones included.
func askSlurm(ctx context.Context) (*api.Queue, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "squeue", "--all", "--states=all", "--noheader", "--format=%A")
	// These would hide jobs, or show another cluster's.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SQUEUE_") || strings.HasPrefix(v, "SLURM_CLUSTERS=") })
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("squeue failed (%w): %.300q", err, exit.Stderr)
	} else if err != nil {
		return nil, err
	}
	if !jobIDs.Match(output) {
		return nil, fmt.Errorf("squeue printed more than job ids: %.100q", output)
	}
	return &api.Queue{Jobs: strings.Fields(string(output))}, nil
}
