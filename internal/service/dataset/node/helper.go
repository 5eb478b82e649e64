package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/service/dataset/fusefs"
)

// HelperArgument is the first argument that tells a program's main to call Help.
const HelperArgument = "dataset-mount"

// helperLimit bounds a helper that waits for a volume's servers.
const helperLimit = time.Minute

// An order is work that touches a volume. Another process does it, because a daemon that
// waited for a hung mount could not be restarted. Exactly one field is set.
type order struct {
	Mount     *imageOrder `json:",omitempty"`
	Unmount   *imageOrder `json:",omitempty"`
	Serve     *imageOrder `json:",omitempty"`
	ReadAhead *imageOrder `json:",omitempty"`
	Show      *showOrder  `json:",omitempty"`
	Hide      *hideOrder  `json:",omitempty"`
}

type imageOrder struct {
	// Store is the directory that has the version, and Top its mount point.
	Store, Version, Top string
	// Limit is the most bytes to read ahead.
	Limit int64 `json:",omitempty"`
}

// variable passes an order in the environment, where other users cannot read its paths.
const variable = "DAC_ORDER"

func (o order) environment() []string {
	text, _ := json.Marshal(o) // it has no field that can fail
	return []string{variable + "=" + string(text)}
}

func runHelper(ctx context.Context, o order) error {
	ctx, cancel := context.WithTimeout(ctx, helperLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", HelperArgument)
	cmd.Args[0] = os.Args[0]
	cmd.Env = o.environment()
	cmd.Dir = "/"
	// A process that a dead file system holds outlasts even SIGKILL.
	return wait.Within(ctx, helperLimit, func() error {
		output, err := cmd.CombinedOutput()
		if err != nil && len(output) > 0 {
			return errors.New(string(bytes.TrimSpace(output)))
		}
		return err
	})
}

// launchHelper starts one that outlives the daemon.
func launchHelper(dir string, o order) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return supervise.Launch(supervise.Program{Dir: dir, Path: self, Args: []string{HelperArgument}, Env: o.environment()})
}

// Help is a helper's process, and returns its exit status.
func Help() int {
	var o order
	if json.Unmarshal([]byte(os.Getenv(variable)), &o) != nil {
		fmt.Fprintln(os.Stderr, HelperArgument, "is only for the daemon to start")
		return 2
	}
	if err := o.do(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func (o order) do() error {
	switch {
	case o.Mount != nil:
		return o.Mount.mount()
	case o.Unmount != nil:
		return o.Unmount.unmount()
	case o.Serve != nil:
		return fusefs.Serve(o.Serve.Store, o.Serve.Version, o.Serve.Top)
	case o.ReadAhead != nil:
		return o.ReadAhead.readAhead()
	case o.Show != nil:
		return o.Show.show()
	case o.Hide != nil:
		return o.Hide.hide()
	}
	return errors.New("the order is empty")
}
