// Package daclab holds the lab's command line.
package daclab

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/base/version"
	"dataaccelerator/internal/tool/lab"
)

const defaultDir = "/var/tmp/daclab"

// Command returns the tree of commands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "daclab",
		Short: "Run a whole cluster on this machine",
		Long: "daclab runs a cluster with real Slurm on this machine. Hosts are namespaces and\n" +
			"drives are sparse files. It needs root, and writes only to its own directory.",
		Example: "  daclab up\n  daclab exec --user alice ctl -- sbatch <job.sh\n  daclab down",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return exit.Usagef("unknown command %q", args[0])
			}
			return exit.Usagef("give a command: up, exec, crash, start or down")
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exit.Usagef("%w", err) })
	dir := root.PersistentFlags().String("dir", cmp.Or(os.Getenv("DACLAB_DIR"), defaultDir), "the lab's `DIR`; DACLAB_DIR sets the default")
	root.AddCommand(
		newUpCommand(dir), newExecCommand(dir),
		newPowerCommand(dir, "crash HOST", "End a host as a power cut would", (*lab.Lab).Crash),
		newPowerCommand(dir, "start HOST", "Boot a host that has crashed", (*lab.Lab).Start),
		&cobra.Command{
			Use: "down", Short: "End the lab and delete its directory", Args: arguments(0),
			RunE: func(command *cobra.Command, _ []string) error { return lab.Down(command.Context(), *dir) },
		})
	return root
}

func arguments(count int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != count {
			return exit.Usagef("usage: %s", command.UseLine())
		}
		return nil
	}
}

func newPowerCommand(dir *string, use, short string, act func(*lab.Lab, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			l, err := lab.Open(*dir)
			if err != nil {
				return err
			}
			return act(l, command.Context(), args[0])
		},
	}
}

func newExecCommand(dir *string) *cobra.Command {
	command := &cobra.Command{
		Use: "exec [--user NAME] HOST -- CMD...", DisableFlagsInUseLine: true,
		Short: "Run a command on a host, and exit with its status",
	}
	user := command.Flags().String("user", "root", "run as `NAME`: alice, bob, slurm or root")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) < 2 || command.ArgsLenAtDash() != 1 {
			return exit.Usagef("usage: %s", command.UseLine())
		}
		l, err := lab.Open(*dir)
		if err != nil {
			return err
		}
		status, err := l.Exec(args[0], *user, args[1:])
		if err != nil {
			return err
		}
		return exit.Status(status)
	}
	return command
}
