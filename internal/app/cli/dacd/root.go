// Package dacd holds the daemon's command line.
package dacd

import (
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/app/daemon"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/base/version"
)

// Command returns the tree of commands.
func Command() *cobra.Command {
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
		RunE: func(command *cobra.Command, _ []string) error {
			flags := command.Flags()
			onlyConfig := flags.NFlag() == 1 && flags.Changed("config")
			if flags.NFlag() > 0 && !onlyConfig {
				return standalone.run(command)
			}
			return withSettings(command, daemon.Run)
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exit.Usagef("%w", err) })
	root.PersistentFlags().String("config", "", "read the settings from `FILE` (default: "+config.DefaultPath+", if it exists)")
	standalone.addTo(root)
	root.AddCommand(newInitCommand(), newJoinCommand(), newCheckCommand(), newRestoreCommand(), newConvertCommand())
	return root
}

func oneArgument(complaint string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return exit.Usagef("%s", complaint)
		}
		return nil
	}
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return exit.Usagef("unexpected argument %.20q", args[0]) // it may be a token
	}
	return nil
}

type action func(context.Context, config.Config) error

func withSettings(command *cobra.Command, run action) error {
	c, err := config.Load(command.Flag("config").Value.String())
	if err != nil {
		return err
	}
	if c.JSONLog {
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	}
	return run(command.Context(), c)
}
