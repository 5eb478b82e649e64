package dacctl

import (
	"context"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

func newRetryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retry NAME",
		Short: "Stage a held buffer out again",
		Long: `Carry out a held buffer's stage_out lines again, and release it if all is saved.
It never writes over a later run's output; use "dacctl rescue" then.`,
		Example: `  dacctl show 4211      see why it is held
  chmod u+w ~/results   fix the cause
  dacctl retry 4211`,
		Args: operands("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return saveHeld(cmd, args[0], model.StageOut, func(ctx context.Context, d *daemon, name string) (api.Status, error) {
				return call(ctx, d, api.Retry, api.Named{Name: name})
			})
		},
	}
}
