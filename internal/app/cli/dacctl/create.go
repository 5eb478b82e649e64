package dacctl

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

func newCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME SIZE",
		Short: "Make a persistent buffer",
		Long: `Make a persistent buffer of your own. Jobs use it with "#DW persistentdw name=NAME".

If the pool has no room yet, the buffer is queued. If you have one of that name
already, it is left as it is.`,
		Example: `  dacctl create reference_genome 2TiB
  dacctl create campaign 10TiB --pool fast --expires 30d`,
		Args: operands("NAME", "SIZE"),
	}
	pool := cmd.Flags().String("pool", "", "the pool to take it from (default: the first)")
	wholeDrives := cmd.Flags().Bool("whole-drives", false, "share no drive with another buffer")
	var lifetime durationFlag
	cmd.Flags().Var(&lifetime, "expires", "erase it after this long, such as 7d (default: never)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := directive.CheckName(args[0]); err != nil {
			return exit.Usagef("%w", err)
		}
		size, err := sizeOperand(args[1])
		if err != nil {
			return err
		}
		d, err := findDaemon()
		if err != nil {
			return err
		}
		// A daemon that is down should be reported before the patient call.
		if _, err := call(cmd.Context(), d, api.GetView, api.Empty{}); err != nil {
			return err
		}
		request := api.CreateRequest{
			Name: args[0], UID: uint32(os.Geteuid()), Pool: *pool, Capacity: size,
			Lifetime: time.Duration(lifetime), WholeDrives: *wholeDrives,
		}
		status, err := call(cmd.Context(), d.patient(), api.CreatePersistent, request)
		if err != nil {
			return err
		}
		notef(cmd.ErrOrStderr(), "persistent buffer %s: %s", status.Name, describe(status))
		if status.Phase == model.Queued {
			notef(cmd.ErrOrStderr(), "queued: %s", status.Reason)
		}
		if status.Capacity < size && status.Phase != model.Queued {
			notef(cmd.ErrOrStderr(), `warning: it existed already; "dacctl grow %s %s" makes it larger`, status.Name, size.Exact())
		}
		return nil
	}
	return cmd
}
