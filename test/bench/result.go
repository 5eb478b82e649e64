package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// A result is one tool's samples on one workload. Less is better.
type result struct {
	Workload string    `json:"workload"`
	Tool     string    `json:"tool"`
	Unit     string    `json:"unit"`
	Samples  []float64 `json:"samples"`
	Median   float64   `json:"median"`
	// Ratio is Median over that of the workload's first tool.
	Ratio float64 `json:"ratio"`
}

// summarise fills in the medians and ratios of one workload's results.
func summarise(results []result) []result {
	for i := range results {
		sorted := slices.Sorted(slices.Values(results[i].Samples))
		results[i].Median = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
		results[i].Ratio = results[i].Median / results[0].Median
	}
	return results
}

func printTable(w io.Writer, results []result) error {
	if len(results) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tTOOL\tMEDIAN\tRANGE\tRATIO")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t%.2f %s\t%.2f-%.2f\t%.2f\n",
			r.Workload, r.Tool, r.Median, r.Unit, slices.Min(r.Samples), slices.Max(r.Samples), r.Ratio)
	}
	return table.Flush()
}
