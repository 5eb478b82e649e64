package bench

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"

	"dataaccelerator/internal/base/chart"
)

//go:embed report.html
var reportTemplate string

type section struct {
	Suite   string
	Figures []figure
	Rows    []Row
}

type figure struct {
	Title string
	chart.Chart
}

// WriteHTML writes one page, with no outside assets, for a report or a comparison.
func WriteHTML(w io.Writer, reports ...*Report) error {
	comparison := Compare(reports...)
	var sections []section
	for _, suite := range Suites {
		if rows := slices.DeleteFunc(slices.Clone(comparison.Rows), func(r Row) bool { return r.Suite != suite }); len(rows) > 0 {
			sections = append(sections, section{suite, figures(suite, reports), rows})
		}
	}
	page, err := template.New("report").Funcs(template.FuncMap{"theme": chart.Theme}).Parse(reportTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{"Reports": reports, "Columns": comparison.Columns, "Sections": sections})
}

func figures(suite string, reports []*Report) (all []figure) {
	if suite == "io500" {
		return nil
	}
	byProcesses := figure{"By processes, on the most servers", chart.Chart{XLabel: "processes", Steps: true, Height: 250}}
	byServers := figure{"By servers, with the most processes", chart.Chart{XLabel: "servers", Steps: true, Height: 250}}
	if suite == "latency" {
		byProcesses = figure{"By load, on the most servers", chart.Chart{XLabel: operations, Height: 250}}
	}
	for _, r := range reports {
		results := slices.DeleteFunc(slices.Clone(r.Results), func(x Result) bool { return x.Suite != suite })
		if len(results) == 0 {
			continue
		}
		counts := r.serverCounts()
		prefix, processes := "", 0
		if len(reports) > 1 {
			prefix = r.Name + ": "
		}
		for _, x := range results {
			processes = max(processes, x.Processes)
		}
		for _, x := range results {
			name := prefix + x.Tool + " " + x.Operation
			limit := x.limit(r)
			most := x.Servers == slices.Max(counts)
			switch {
			case x.Load > 0 && most:
				byProcesses.plot(prefix+"latency", x.Load, x, 0, "")
			case suite != "latency" && most:
				byProcesses.plot(name, float64(x.Processes), x, limit, prefix)
			}
			if x.Servers > 0 && x.Processes == processes && x.Load == 0 {
				byServers.plot(name, float64(x.Servers), x, limit, prefix)
			}
		}
	}
	for _, f := range []figure{byProcesses, byServers} {
		if len(f.Lines) > 0 {
			all = append(all, f.sorted())
		}
	}
	return all
}

// limit is the hardware's, in the result's unit, or 0 where the network sets none.
func (x Result) limit(r *Report) float64 {
	rate := float64(r.Limits[x.Servers])
	switch {
	case x.Unit == megabytes:
		return rate / 1e6
	case x.Suite == "random":
		return rate / 4096
	case x.Suite == "ml" && rate > 0:
		return float64(r.Settings.Files) * sampleBytes / rate
	}
	return 0
}

func (f *figure) plot(name string, at float64, x Result, limit float64, prefix string) {
	f.YLabel = x.Unit
	add := func(name string, y float64, isLimit bool) {
		i := slices.IndexFunc(f.Lines, func(l chart.Line) bool { return l.Name == name })
		if i < 0 {
			i = len(f.Lines)
			f.Lines = append(f.Lines, chart.Line{Name: name, Limit: isLimit})
		}
		if point := (chart.Point{X: at, Y: y}); !slices.Contains(f.Lines[i].Points, point) {
			f.Lines[i].Points = append(f.Lines[i].Points, point)
		}
	}
	add(name, x.Value, false)
	if limit > 0 {
		add(prefix+"the hardware's limit", limit, true)
	}
}

// sorted has the limits last, so that a line has one colour in both charts.
func (f figure) sorted() figure {
	var measured, limits []chart.Line
	for _, l := range f.Lines {
		slices.SortFunc(l.Points, func(a, b chart.Point) int { return cmp.Compare(a.X, b.X) })
		if l.Limit {
			limits = append(limits, l)
		} else {
			measured = append(measured, l)
		}
	}
	f.Lines = append(measured, limits...)
	return f
}
