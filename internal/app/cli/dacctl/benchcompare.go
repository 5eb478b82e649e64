package dacctl

import (
	"errors"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/tool/bench"
)

func newCompareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "compare REPORT.json...",
		Short:   "Lay reports side by side, with each one's ratio to the first",
		Example: `  dacctl bench compare central.json buffer.json`,
		Args:    firstOperand("REPORT.json"),
	}
	output := cmd.Flags().String("output", "comparison", "write the charts to `NAME`.html")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		reports := make([]*bench.Report, len(paths))
		for i, path := range paths {
			reports[i], err = bench.Load(path)
			if err != nil {
				return err
			}
		}
		if comparison := bench.Compare(reports...); *asJSON {
			err = printJSON(cmd.OutOrStdout(), comparison)
		} else {
			err = comparisonTable(comparison).print(cmd.OutOrStdout())
		}
		return errors.Join(err, writeReportPage(cmd, *output, reports...))
	}
	return cmd
}
