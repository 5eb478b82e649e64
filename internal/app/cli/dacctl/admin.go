package dacctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
)

// A change is a subcommand that drains, undrains or removes a host or a drive.
type change struct {
	api.Change
	short, long string
	// result is printed after the name, once the change is made.
	result string
}

func addChanges(parent *cobra.Command, p api.Procedure[api.ChangeRequest, api.Empty], exampleName string, changes ...change) {
	for _, c := range changes {
		var force bool
		cmd := &cobra.Command{
			Use:     string(c.Change) + " NAME",
			Short:   c.short,
			Long:    c.long,
			Example: fmt.Sprintf("  dacctl %s %s %s", parent.Name(), c.Change, exampleName),
			Args:    operands("NAME"),
			RunE: func(cmd *cobra.Command, args []string) error {
				request := api.ChangeRequest{Name: args[0], Change: c.Change, Force: force}
				if _, err := call(cmd.Context(), clusterDaemon(), p, request); err != nil {
					return err
				}
				notef(cmd.ErrOrStderr(), "%s %s", args[0], c.result)
				return nil
			},
		}
		if c.Change == api.Remove {
			cmd.Flags().BoolVar(&force, "force", false, "give up on erasing the slices of hardware that is dead")
		}
		parent.AddCommand(cmd)
	}
}
