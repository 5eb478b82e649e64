// Command dacctl is the client of dacd, for people and for Slurm.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"dataaccelerator/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	status := cli.Main(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}
