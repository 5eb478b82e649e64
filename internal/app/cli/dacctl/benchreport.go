package dacctl

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/tool/bench"
)

func (b *benchRun) publish(report *bench.Report, asJSON bool) error {
	var text bytes.Buffer
	if err := printJSON(&text, report); err != nil {
		return err
	}
	if err := os.WriteFile(b.output+".json", text.Bytes(), 0o666); err != nil || b.part {
		return err
	}
	if asJSON {
		_, err := text.WriteTo(b.cmd.OutOrStdout())
		return errors.Join(err, writeReportPage(b.cmd, b.output, report))
	}
	for _, note := range report.Notes {
		notef(b.cmd.ErrOrStderr(), "%s", note)
	}
	return errors.Join(comparisonTable(bench.Compare(report)).print(b.cmd.OutOrStdout()), writeReportPage(b.cmd, b.output, report))
}

func writeReportPage(cmd *cobra.Command, name string, reports ...*bench.Report) error {
	var page bytes.Buffer
	if err := bench.WriteHTML(&page, reports...); err != nil {
		return err
	}
	if err := os.WriteFile(name+".html", page.Bytes(), 0o666); err != nil {
		return err
	}
	notef(cmd.ErrOrStderr(), "the charts are in %s.html", name)
	return nil
}

func comparisonTable(c bench.Comparison) *table {
	t := &table{slices.Concat([]string{"SUITE", "TOOL", "OPERATION", "PROCESSES"}, c.Columns, []string{"UNIT"})}
	for _, r := range c.Rows {
		t.add(slices.Concat([]string{r.Suite, r.Tool, r.Operation, fmt.Sprint(r.Processes)}, r.Cells(), []string{cell(r.Measure())})...)
	}
	return t
}
