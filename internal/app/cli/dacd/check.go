package dacd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/app/daemon"
)

func newCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Judge the settings, and exit", Args: noArguments,
		Example: "  dacd check --config dacd.toml.new",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSettings(cmd, func(_ context.Context, c config.Config) error {
				if err := c.CheckController(); err != nil && daemon.Controls(c) {
					return err
				} else if err != nil && len(c.Roles) == 0 {
					cmd.PrintErrln("dacd: they would not do for a controller:", err)
				}
				_, err := fmt.Fprintln(cmd.OutOrStdout(), "The settings are accepted.")
				return err
			})
		},
	}
}
