package dacctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/version"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print dacctl's version",
		Example: "  dacctl version",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "dacctl", version.String())
			return err
		},
	}
}
