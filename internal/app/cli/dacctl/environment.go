package dacctl

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"dataaccelerator/internal/model"
)

// enclosingJob names the job that this process runs in, if any.
func enclosingJob() string { return cmp.Or(os.Getenv(model.JobVariable), os.Getenv("SLURM_JOB_ID")) }

func stateHome() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) { // the XDG specification says to ignore a relative path
		return state, nil
	}
	home, err := os.UserHomeDir()
	if err != nil || !filepath.IsAbs(home) {
		return "", errors.New("HOME is no absolute path")
	}
	return filepath.Join(home, ".local", "state"), nil
}
