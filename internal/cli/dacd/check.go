package dacd

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/config"
)

func newCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Judge the settings, and exit", Args: noArguments,
		Example: "  dacd check --config dacd.toml.new",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSettings(cmd, func(_ context.Context, c config.Config) error {
				if slices.Contains(c.Roles, buffer.ControllerRole) {
					if err := c.CheckController(); err != nil {
						return err
					}
				}
				_, err := fmt.Fprintln(cmd.OutOrStdout(), "The settings are accepted.")
				return err
			})
		},
	}
}
