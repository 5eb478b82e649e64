// Command dacd is the Data Accelerator's daemon.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"dataaccelerator/internal/cache/fusefs"
	"dataaccelerator/internal/stage"
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

func main() {
	if len(os.Args) > 1 && os.Args[1] == stage.WorkerArgument {
		os.Exit(stage.Work())
	}
	if len(os.Args) > 1 && os.Args[1] == fusefs.Argument {
		os.Exit(fusefs.Main(os.Args[2:]))
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "dacd:", err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintln(os.Stderr, "See dacd --help.")
		os.Exit(2)
	}
	os.Exit(1)
}
