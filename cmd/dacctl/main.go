// Command dacctl is the client of dacd, for people and for Slurm.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"dataaccelerator/internal/app/cli/dacctl"
	"dataaccelerator/internal/scheduler/slurm"
)

func main() {
	os.Exit(run(filepath.Base(os.Args[0]), os.Args[1:]))
}

func run(calledAs string, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	switch {
	case calledAs == "dwstat":
		// Any user chooses these arguments, through scontrol, so they must never reach --function.
		return slurm.Status(ctx, args, os.Stdout)
	case slurm.Handles(args):
		return slurm.Main(ctx, args, os.Stdout)
	}
	return dacctl.Main(ctx, args, os.Stdout, os.Stderr)
}
