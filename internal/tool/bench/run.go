package bench

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"

	"dataaccelerator/internal/model"
)

// Settings say what to run. Totals are fixed, and divided among the processes.
type Settings struct {
	Suites []string `json:"suites"`
	// Tools, if set, are the only ones to use, and must be installed.
	Tools     []string   `json:"tools,omitempty"`
	Processes []int      `json:"processes"`
	Size      model.Size `json:"size_bytes"`
	Files     int        `json:"files"`
	// Seconds bounds each phase that is timed by the clock.
	Seconds int `json:"seconds"`
	// Stonewall is io500's. The list wants FullStonewall.
	Stonewall int `json:"stonewall_seconds"`
	// Buffered leaves out O_DIRECT, for a file system that has none.
	Buffered bool `json:"buffered,omitempty"`
	// MPI is the launcher, to which -n and a count are added.
	MPI []string `json:"mpi"`
}

// A driver runs one tool once, and leaves Suite, Tool, Processes and Servers for its caller to fill in.
type driver struct {
	tool string
	run  func(trial) ([]Result, error)
}

var suites = map[string][]driver{
	"sequential": {{"fio", trial.fioSequential}, {"iozone", trial.iozoneSequential}, {"ior", trial.iorPerProcess}},
	"random":     {{"fio", trial.fioRandom}, {"iozone", trial.iozoneRandom}},
	"shared":     {{"fio", trial.fioShared}, {"ior", trial.iorShared}},
	"metadata":   {{"fio", trial.fioMetadata}, {"mdtest", trial.mdtest}},
	"io500":      {{"io500", trial.io500}},
	"latency":    {{"fio", trial.latency}},
	"ml":         {{"fio", trial.learning}},
}

// The names, in the order of a report.
var (
	Suites = []string{"sequential", "random", "shared", "metadata", "io500", "latency", "ml"}
	Tools  = []string{"fio", "iozone", "ior", "mdtest", "io500"}
)

// A Place is where suites run.
type Place struct {
	Dir string
	// Nodes are those of a Slurm job. Without any, everything runs here.
	Nodes   []string
	Servers int
	// Central is a directory for the ml suite's data set, and Stage copies from it.
	Central string
	Stage   func(ctx context.Context, from, to string) error
	// Raw, if set, is given each tool's output.
	Raw      func(name string, output []byte)
	Progress func(format string, args ...any)
}

// Run goes on past a tool that fails, and notes it. It removes what it has written.
func Run(ctx context.Context, s Settings, p Place, r *Report) {
	r.Nodes = max(len(p.Nodes), 1)
	for _, suite := range s.Suites {
		counts := s.Processes
		if suite == "io500" || suite == "latency" { // each is a single result by definition
			counts = []int{slices.Max(counts)}
		}
		for i, d := range suites[suite] {
			if reason, wanted := s.whyUnavailable(d.tool, p); !wanted {
				continue
			} else if reason != "" && (i == 0 || s.Tools != nil) {
				r.Failures = append(r.Failures, suite+": "+reason)
				continue
			} else if reason != "" {
				r.Note("Left out: %s.", reason)
				continue
			}
			for _, count := range counts {
				p.Progress("%s: %s with %d processes", suite, d.tool, count)
				name := fmt.Sprint(suite, "-", d.tool, "-", count)
				results, err := trial{Settings: s, Place: p, ctx: ctx, name: name, processes: count}.try(d)
				if err != nil {
					cause := cmp.Or(context.Cause(ctx), err)
					r.Failures = append(r.Failures, fmt.Sprintf("%s: %s with %d processes: %v", suite, d.tool, count, cause))
					break
				}
				for _, result := range results {
					result.Suite, result.Tool, result.Processes, result.Servers = suite, d.tool, count, p.Servers
					r.Results = append(r.Results, result)
				}
			}
			if ctx.Err() != nil {
				return
			}
		}
	}
}

// whyUnavailable says why a tool cannot run, or nothing if it can. It also reports whether the settings want the tool.
func (s Settings) whyUnavailable(tool string, p Place) (reason string, wanted bool) {
	if s.Tools != nil && !slices.Contains(s.Tools, tool) {
		return "", false
	}
	needs := []string{tool}
	if tool != "fio" && tool != "iozone" {
		needs = append(needs, s.MPI[0])
	}
	for _, program := range needs {
		if _, err := exec.LookPath(program); err != nil {
			return program + " is not on PATH", true
		}
	}
	if tool == "iozone" && len(p.Nodes) > 1 {
		return "iozone runs on one node only", true
	}
	return "", true
}

// Room returns the bytes and files that a buffer needs for the suites. Some file systems free deleted space only after minutes.
func (s Settings) Room() (bytes model.Size, files int64) {
	const smallFile = 192 * model.KiB
	for _, suite := range s.Suites {
		runs := model.Size(len(suites[suite]) * len(s.Processes))
		switch suite {
		case "metadata", "ml":
			bytes += runs * model.Size(s.Files) * smallFile
		case "io500":
			bytes += 2*s.Size + model.Size(s.Files)*smallFile
		default:
			bytes += runs * s.Size
		}
	}
	return bytes + bytes/4, 3 * int64(s.Files)
}
