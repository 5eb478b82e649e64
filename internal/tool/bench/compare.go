package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dataaccelerator/internal/base/chart"
)

// A Row is one measurement in each of several reports.
type Row struct {
	Suite     string `json:"suite"`
	Tool      string `json:"tool"`
	Operation string `json:"operation"`
	Processes int    `json:"processes"`
	Unit      string `json:"unit"`
	// Values has one for each Column, or nil.
	Values  []*float64 `json:"values"`
	Invalid bool       `json:"not_valid_for_the_list,omitempty"`
}

// A Comparison has a column for each report and number of servers.
type Comparison struct {
	Columns []string `json:"columns"`
	Rows    []Row    `json:"rows"`
}

func (r *Report) serverCounts() (counts []int) {
	for _, result := range r.Results {
		counts = append(counts, result.Servers)
	}
	return slices.Compact(slices.Sorted(slices.Values(counts)))
}

// Compare lays reports side by side.
func Compare(reports ...*Report) Comparison {
	c := Comparison{Rows: []Row{}}
	var byColumn [][]Result
	for _, r := range reports {
		for _, servers := range r.serverCounts() {
			name := r.Name
			if servers > 0 {
				name = fmt.Sprintf("%s, servers: %d", name, servers)
			}
			c.Columns = append(c.Columns, name)
			byColumn = append(byColumn, slices.DeleteFunc(slices.Clone(r.Results), func(x Result) bool { return x.Servers != servers }))
		}
	}
	rows := map[Result]int{}
	for column, results := range byColumn {
		for _, x := range results {
			key := Result{Suite: x.Suite, Tool: x.Tool, Operation: x.Operation, Processes: x.Processes, Unit: x.Unit}
			if _, known := rows[key]; !known {
				rows[key] = len(c.Rows)
				c.Rows = append(c.Rows, Row{
					Suite: x.Suite, Tool: x.Tool, Operation: x.Operation, Processes: x.Processes, Unit: x.Unit,
					Values: make([]*float64, len(byColumn)),
				})
			}
			row := &c.Rows[rows[key]]
			row.Values[column] = &x.Value
			row.Invalid = row.Invalid || x.Invalid
		}
	}
	slices.SortStableFunc(c.Rows, func(a, b Row) int { return cmp.Compare(slices.Index(Suites, a.Suite), slices.Index(Suites, b.Suite)) })
	return c
}

// Cells spells the values, each after the first with its ratio to that.
func (r Row) Cells() (cells []string) {
	for i, v := range r.Values {
		switch first := r.Values[0]; {
		case v == nil:
			cells = append(cells, "-")
		case i > 0 && first != nil && *first > 0:
			cells = append(cells, fmt.Sprintf("%s (%.2fx)", chart.Number(*v), *v / *first))
		default:
			cells = append(cells, chart.Number(*v))
		}
	}
	return cells
}

// Measure is the unit, with any warning.
func (r Row) Measure() string {
	if r.Invalid {
		return strings.TrimSpace(r.Unit + " (not valid for the list)")
	}
	return r.Unit
}
