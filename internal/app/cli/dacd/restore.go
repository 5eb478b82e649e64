package dacd

import (
	"context"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/app/daemon"
)

func newRestoreCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use: "restore FILE", Short: "Put back the keys and records that dacctl backup saved, and exit",
		Long: "Put back the keys and records that dacctl backup saved, and exit. Stop every controller\n" +
			"first. Buffers that are newer than the backup keep their data, and dacctl fsck finds them.",
		Example: "  dacd restore /root/dac.backup",
		Args:    oneArgument("give one file from dacctl backup"),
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
