package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/config"
	"dataaccelerator/internal/daemon"
	"dataaccelerator/internal/pki"
	"dataaccelerator/internal/version"
)

func rootCommand() *cobra.Command {
	var standalone standaloneFlags
	root := &cobra.Command{
		Use:   "dacd",
		Short: "Make, stage and erase burst buffers",
		Long: "dacd makes, stages and erases burst buffers. It stays in the foreground, and\n" +
			"carries on where it stopped. As root it serves every user, otherwise only its own.",
		Example: "  dacd init                                           # the controller's first start\n" +
			"  dacd join TOKEN                                     # any other host's first start\n" +
			"  dacd                                                # later starts\n" +
			"  dacd --standalone /scratch/dac --capacity 500GiB    # one machine, no cluster",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true, Args: noArguments,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, _ []string) error {
			if flags := command.Flags(); flags.NFlag() > 1 || flags.NFlag() == 1 && !flags.Changed("config") {
				return standalone.run(command)
			}
			return withSettings(command, daemon.Run)
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.PersistentFlags().String("config", "", "read the settings from `FILE` (default: "+config.DefaultPath+", if it exists)")
	standalone.addTo(root)
	root.AddCommand(initCommand(), joinCommand(), restoreCommand())
	return root
}

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init", Short: "Start a cluster with this host as its controller, unless that is done, and serve", Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error { return withSettings(command, daemon.Init) },
	}
}

func joinCommand() *cobra.Command {
	return &cobra.Command{
		Use: "join TOKEN", Short: "Join a cluster, unless that is done, and serve",
		Long: "Join a cluster, unless that is done, and serve. dacctl token prints a TOKEN.\n" +
			"Give - to read it from standard input, where other users cannot see it.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError{errors.New("give one token from dacctl token, or - to read it from standard input")}
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			text, err := tokenText(command, args[0])
			if err != nil {
				return err
			}
			token, err := pki.ParseToken(text)
			if err != nil {
				return err
			}
			return withSettings(command, func(ctx context.Context, c config.Config) error { return daemon.Join(ctx, c, token) })
		},
	}
}

func restoreCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use: "restore FILE", Short: "Put back the keys and records that dacctl backup saved, and exit",
		Long: "Put back the keys and records that dacctl backup saved, and exit. Stop every controller\n" +
			"first. Buffers that are newer than the backup keep their data, and dacctl fsck finds them.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError{errors.New("give one file from dacctl backup")}
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			err := withSettings(command, func(ctx context.Context, c config.Config) error { return daemon.Restore(ctx, c, args[0], force) })
			if err == nil {
				command.PrintErrln("dacd: restored; start dacd, and then run dacctl fsck")
			}
			return err
		},
	}
	command.Flags().BoolVar(&force, "force", false, "replace the records that are there")
	return command
}

// tokenText lets a signal end the wait for standard input.
func tokenText(command *cobra.Command, argument string) (string, error) {
	if argument != "-" {
		return argument, nil
	}
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = io.ReadAll(io.LimitReader(command.InOrStdin(), pki.MaxTokenBytes+1))
		done <- err
	}()
	select {
	case err := <-done:
		return string(text), err
	case <-command.Context().Done():
		return "", context.Cause(command.Context())
	}
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError{fmt.Errorf("unexpected argument %.20q", args[0])} // it may be a token
	}
	return nil
}

func withSettings(command *cobra.Command, run func(context.Context, config.Config) error) error {
	c, err := config.Load(command.Flag("config").Value.String())
	if err != nil {
		return err
	}
	if c.JSONLog {
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	}
	return run(command.Context(), c)
}
