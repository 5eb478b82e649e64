package dacctl

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/tool/sizing"
)

func newEstimateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "estimate PATH...",
		Short: "Print the #DW jobdw line that some inputs need",
		Long: `Walk the inputs, and print the #DW jobdw line to use. It allows for holes, hard links,
inodes, and the pool's blocks and grain. Only that line goes to standard output.`,
		Example: `  dacctl estimate ~/data
  dacctl estimate --output 2TiB --pool flash /projects/survey mesh.h5`,
		Args: firstOperand("PATH"),
	}
	var output model.Size
	cmd.Flags().Var(sizeValue(&output), "output", "what the job will write")
	headroom := cmd.Flags().Int64("headroom", model.Headroom, "add `PERCENT`")
	poolName := cmd.Flags().String("pool", "", "the `POOL` (default: the first)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if *headroom < 0 || *headroom > 500 {
			return exit.Usagef("--headroom %d: give a percentage from 0 to 500", *headroom)
		}
		pool, err := findPool(cmd.Context(), *poolName)
		if err != nil {
			return err
		}
		tally, err := sizing.Walk(cmd.Context(), paths, pool.Backend)
		if err != nil {
			return err
		}
		capacity, inodes := tally.Ask(pool, output, *headroom)
		line := jobdwLine(capacity, pool)
		if inodes > 0 {
			line += fmt.Sprint(" inodes=", inodes)
		}
		if most := min(pool.Total, cmp.Or(pool.UserLimit, pool.Total)); capacity > most {
			notef(cmd.ErrOrStderr(), "warning: pool %s gives at most %s; type=cache works on more than fits", pool.Name, most)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				sizing.Tally
				Capacity  model.Size `json:"capacity_bytes"`
				Directive string     `json:"directive"`
			}{tally, capacity, line})
		}
		notef(cmd.ErrOrStderr(), "%d inodes, and %s of data in files of %s; the pool stores that in %s, and has a grain of %s",
			tally.Inodes, tally.Data, tally.Apparent, tally.Stored, pool.Grain)
		_, err = fmt.Fprintln(cmd.OutOrStdout(), line)
		return err
	}
	return cmd
}

func jobdwLine(capacity model.Size, pool model.Pool) string {
	return fmt.Sprintf("#DW jobdw capacity=%s access_mode=striped type=scratch pool=%s", capacity.Exact(), pool.Name)
}
