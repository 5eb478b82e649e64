package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

func drawCharts(dir string, results []result) error {
	return errors.Join(os.MkdirAll(dir, 0o755),
		drawScaling(filepath.Join(dir, "staging.svg"), "staging-", "Staging with central storage", results),
		drawScaling(filepath.Join(dir, "fio.svg"), "fio-", "fio in a job", results))
}

// drawScaling draws rates against the number of servers, with the links' sum as a dashed line.
func drawScaling(path, prefix, title string, results []result) error {
	var tools []string
	points := map[string]plotter.XYs{}
	for _, r := range results {
		if servers, err := strconv.Atoi(strings.TrimPrefix(r.Workload, prefix)); err == nil && r.Tool != "iperf3" {
			if !slices.Contains(tools, r.Tool) {
				tools = append(tools, r.Tool)
			}
			points[r.Tool] = append(points[r.Tool], plotter.XY{X: float64(servers), Y: r.Median})
		}
	}
	if len(tools) == 0 {
		return nil
	}
	p := plot.New()
	p.Title.Text, p.Legend.Top, p.Legend.Left = title, true, true
	p.X.Label.Text, p.Y.Label.Text, p.Y.Min = "servers", rateUnit, 0
	p.X.Tick.Marker = plot.ConstantTicks{{Value: 1, Label: "1"}, {Value: 2, Label: "2"}, {Value: 4, Label: "4"}}
	for i, tool := range tools {
		line, marks, err := plotter.NewLinePoints(points[tool])
		if err != nil {
			return fmt.Errorf("draw %s: %w", tool, err)
		}
		if i == 0 {
			line.Dashes = plotutil.Dashes(1)
			p.Add(line)
			p.Legend.Add(tool, line)
			continue
		}
		line.Color, marks.Color, marks.Shape = plotutil.Color(i-1), plotutil.Color(i-1), plotutil.Shape(i-1)
		p.Add(line, marks)
		p.Legend.Add(tool, line, marks)
	}
	return p.Save(14*vg.Centimeter, 9*vg.Centimeter, path)
}
