package dacctl

import (
	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

func newPoolsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pools",
		Short: "List the pools and their free space",
		Long: `List the pools, the default one first. Sizes are usable bytes, and every
buffer is rounded up to its pool's grain.`,
		Example: `  dacctl pools
  dacctl pools --json | jq '.pools[0].free_bytes'`,
		Args: operands(),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d, err := findDaemon()
		if err != nil {
			return err
		}
		view, err := call(cmd.Context(), d, api.GetView, api.Empty{})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string][]buffer.Pool{"pools": orEmpty(view.Pools)})
		}
		t := table{{"NAME", "BACKEND", "TOTAL", "FREE", "GRAIN", "USER LIMIT", "FEATURES"}}
		for _, p := range view.Pools {
			t.add(p.Name, p.Backend, p.Total.String(), p.Free.String(), p.Grain.String(), sizeCell(p.UserLimit), listCell(p.Features))
		}
		return t.print(cmd.OutOrStdout())
	}
	return cmd
}
