// Command dacd is the Data Accelerator's daemon.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"dataaccelerator/internal/app/cli/dacd"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/service/cache"
	"dataaccelerator/internal/service/cache/fusefs"
	"dataaccelerator/internal/transfer/stage"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == stage.WorkerArgument {
		os.Exit(stage.Work())
	}
	if len(os.Args) > 1 && os.Args[1] == cache.ClientArgument {
		os.Exit(fusefs.Main(os.Args[2:]))
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := dacd.Command().ExecuteContext(ctx)
	stop()
	status, untold := exit.For(err)
	if untold {
		fmt.Fprintln(os.Stderr, "dacd:", err)
	}
	if status == exit.Usage {
		fmt.Fprintln(os.Stderr, "See dacd --help.")
	}
	os.Exit(status)
}
