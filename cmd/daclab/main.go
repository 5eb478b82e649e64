// Command daclab runs a whole cluster, with real Slurm, on one machine.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"dataaccelerator/internal/lab"
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

// An exitStatus is how the command of daclab exec ended.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Other goroutines enter hosts, and /proc/self must go on describing the machine.
func init() { runtime.LockOSThread() }

func main() {
	syscall.Umask(0o022) // the lab's users must be able to read what root makes for them
	err := run(os.Args[1:])
	var status exitStatus
	if err == nil || errors.As(err, &status) {
		os.Exit(int(status))
	}
	fmt.Fprintln(os.Stderr, "daclab:", err)
	switch {
	case errors.As(err, new(usageError)):
		fmt.Fprintln(os.Stderr, "See daclab --help.")
		os.Exit(2)
	case errors.Is(err, lab.ErrUnknownName):
		os.Exit(2)
	case errors.Is(err, lab.ErrCannotRun) && errors.Is(err, fs.ErrNotExist):
		os.Exit(127)
	case errors.Is(err, lab.ErrCannotRun):
		os.Exit(126)
	}
	os.Exit(1)
}

func run(args []string) error {
	switch {
	case len(args) == 3 && args[0] == lab.InitArgument:
		return lab.Init(args[1], args[2])
	case len(args) == 2 && args[0] == lab.WatchArgument:
		return lab.Watch(args[1])
	}
	return rootCommand().Execute()
}
