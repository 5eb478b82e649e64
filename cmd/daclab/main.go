// Command daclab runs a whole cluster, with real Slurm, on one machine.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"dataaccelerator/internal/app/cli/daclab"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/tool/lab"
)

// Other goroutines enter hosts, and /proc/self must go on describing the machine.
func init() { runtime.LockOSThread() }

func main() {
	syscall.Umask(0o022) // the lab's users must be able to read what root makes for them
	err := run(os.Args[1:])
	status, untold := exit.For(err)
	if untold {
		fmt.Fprintln(os.Stderr, "daclab:", err)
	}
	switch {
	case untold && status == exit.Usage:
		fmt.Fprintln(os.Stderr, "See daclab --help.")
	case errors.Is(err, lab.ErrUnknownName):
		status = exit.Usage
	case errors.Is(err, lab.ErrCannotRun) && errors.Is(err, fs.ErrNotExist):
		status = 127
	case errors.Is(err, lab.ErrCannotRun):
		status = 126
	}
	os.Exit(status)
}

func run(args []string) error {
	switch {
	case len(args) == 3 && args[0] == lab.InitArgument:
		return lab.Init(args[1], args[2])
	case len(args) == 2 && args[0] == lab.WatchArgument:
		return lab.Watch(args[1])
	}
	return daclab.Command().Execute()
}
