package dacctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

func newDestroyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "destroy NAME",
		Short:   "Erase a persistent buffer",
		Long:    "Erase a persistent buffer and everything in it. One that a job is using is refused.",
		Example: "  dacctl destroy reference_genome",
		Args:    operands("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, status, err := lookUp(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if !status.Persistent {
				return fmt.Errorf(`%s is a job's buffer; cancel the job, or use "dacctl discard" if it is held`, status.Name)
			}
			status, err = call(cmd.Context(), d.patient(), api.DestroyPersistent, api.Named{Name: status.UniqueName})
			if err != nil {
				return err
			}
			if status.Phase == model.Erasing {
				notef(cmd.ErrOrStderr(), "%s is destroyed; its space is free once every server has erased it", args[0])
			} else {
				notef(cmd.ErrOrStderr(), "%s is erased", args[0])
			}
			return nil
		},
	}
}
