// Package chart draws lines as SVG that takes its colours from a page, in light and dark.
// A plotting library's fonts would be loaded at each start of the program, even for commands that draw nothing.
package chart

import (
	_ "embed"
	"fmt"
	"html"
	"html/template"
	"math"
	"slices"
	"strconv"
	"strings"
)

//go:embed theme.css
var theme string

// Theme returns the style that a page with charts needs.
func Theme() template.CSS { return template.CSS(theme) }

// A Point is one measurement.
type Point struct{ X, Y float64 }

// A Line is a named series, in order of X.
type Line struct {
	Name   string
	Points []Point
	// Limit draws it dashed, as a bound on the others.
	Limit bool
}

// A Chart has axes that start at zero, unless it says otherwise.
type Chart struct {
	XLabel, YLabel string
	Lines          []Line
	// Steps spaces the values of X evenly, and marks each point. It is for counts that double.
	Steps bool
	// Height is for a width of 480.
	Height float64
}

const (
	width, left, right, top, bottom = 480.0, 46.0, 14.0, 22.0, 34.0
	colours                         = 8
)

// HTML returns the chart and its legend.
func (c Chart) HTML() template.HTML {
	var svg, legend strings.Builder
	xTicks, x := c.xAxis()
	yTicks, y := c.yAxis()
	text := func(x, y float64, anchor, words string) {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`, x, y, anchor, html.EscapeString(words))
	}
	for _, v := range yTicks {
		fmt.Fprintf(&svg, `<path class="rule" d="M%g %.1fH%g"/>`, left, y(v), width-right)
		text(left-6, y(v)+4, "end", Number(v))
	}
	for _, v := range xTicks {
		text(x(v), c.Height-bottom+15, "middle", Number(v))
	}
	text(0, 11, "start", c.YLabel)
	text((left+width-right)/2, c.Height-3, "middle", c.XLabel)
	for i, line := range c.Lines {
		colour, class := fmt.Sprintf("var(--s%d)", i%colours), ""
		var path, marks strings.Builder
		for _, p := range line.Points {
			fmt.Fprintf(&path, "%.1f,%.1f ", x(p.X), y(p.Y))
			if !line.Limit && (c.Steps || len(line.Points) <= 10) {
				fmt.Fprintf(&marks, `<circle cx="%.1f" cy="%.1f" r="3"><title>%s</title></circle>`, x(p.X), y(p.Y), Number(p.Y))
			}
		}
		if line.Limit {
			colour, class = "var(--bad)", "dashed"
			if len(line.Points) == 1 {
				fmt.Fprintf(&path, "%g,%.1f %g,%.1[2]f", left, y(line.Points[0].Y), width-right)
			}
		}
		fmt.Fprintf(&svg, `<g style="color:%s"><polyline class="%s" points="%s"/>%s</g>`, colour, class, &path, &marks)
		fmt.Fprintf(&legend, `<span><i class="%s" style="color:%s"></i>%s</span>`, class, colour, html.EscapeString(line.Name))
	}
	const layout = `<svg class="chart" role="img" viewBox="0 0 %g %g">%s</svg><div class="legend">%s</div>`
	return template.HTML(fmt.Sprintf(layout, width, c.Height, &svg, &legend))
}

func (c Chart) xAxis() (ticks []float64, at func(float64) float64) {
	for _, line := range c.Lines {
		for _, p := range line.Points {
			ticks = append(ticks, p.X)
		}
	}
	ticks = slices.Compact(slices.Sorted(slices.Values(ticks)))
	if c.Steps {
		return ticks, func(v float64) float64 {
			return left + (float64(slices.Index(ticks, v))+0.5)/float64(len(ticks))*(width-left-right)
		}
	}
	ticks = roundTicks(slices.Max(append(ticks, 0)), 6)
	return ticks, func(v float64) float64 { return left + v/ticks[len(ticks)-1]*(width-left-right) }
}

// yAxis is logarithmic if a limit would otherwise flatten the measurements.
func (c Chart) yAxis() (ticks []float64, at func(float64) float64) {
	least, measured, highest := math.Inf(1), 0.0, 0.0
	for _, line := range c.Lines {
		for _, p := range line.Points {
			highest = max(highest, p.Y)
			if !line.Limit && p.Y > 0 {
				least, measured = min(least, p.Y), max(measured, p.Y)
			}
		}
	}
	height := func(fraction float64) float64 { return c.Height - bottom - fraction*(c.Height-top-bottom) }
	if measured == 0 || highest < 5*measured {
		ticks = roundTicks(highest, max(c.Height/55, 2))
		return ticks, func(v float64) float64 { return height(v / ticks[len(ticks)-1]) }
	}
	low, high := math.Floor(math.Log10(least)), math.Ceil(math.Log10(highest))
	for power := low; power <= high; power++ {
		ticks = append(ticks, math.Pow(10, power))
	}
	return ticks, func(v float64) float64 { return height(max(math.Log10(v)-low, 0) / (high - low)) }
}

// roundTicks returns zero and up to count more, in steps of 1, 2 or 5 times a power of ten, that reach most.
func roundTicks(most, count float64) (ticks []float64) {
	if most <= 0 {
		most = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(most/count)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if factor*step*count >= most {
			step *= factor
			break
		}
	}
	for i := 0.0; i <= math.Ceil(most/step); i++ {
		ticks = append(ticks, i*step)
	}
	return ticks
}

// Number spells a value to three digits, as in 0.25, 131 or 16.4k.
func Number(v float64) string {
	suffix := ""
	for _, next := range []string{"k", "M", "G"} {
		if v >= 1000 && (v >= 10_000 || suffix != "") {
			v, suffix = v/1000, next
		}
	}
	if v < 1000 {
		v, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64) // it has just been printed
		return strconv.FormatFloat(v, 'f', -1, 64) + suffix
	}
	return fmt.Sprintf("%.0f%s", v, suffix)
}
