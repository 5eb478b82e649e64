// Command bench measures the Data Accelerator beside the tools that people
// would otherwise use. docs/performance.md explains the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
)

// A suite is one group of measurements, chosen by name on the command line.
type suite struct {
	name string
	run  func(context.Context, settings) ([]result, error)
}

var suites = []suite{{"copy", copySuite}, {"memory", memorySuite}}

// settings is what every suite is given. Its directories are private to the run.
type settings struct {
	dacctl   string
	from, to string
	runs     int
	only     string
}

func main() {
	var s settings
	flag.StringVar(&s.dacctl, "dacctl", "bin/dacctl", "the `program` to measure")
	flag.StringVar(&s.from, "from", "/dev/shm", "a `directory` for the sources")
	flag.StringVar(&s.to, "to", "/var/tmp", "a `directory` for the copies, on another file system")
	flag.IntVar(&s.runs, "runs", 5, "how often each tool runs")
	flag.StringVar(&s.only, "only", "", "run only the workload with this `name`")
	asJSON := flag.Bool("json", false, "print JSON in place of the table")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, "Usage: bench [flags] [SUITE...]\nSuites, of which the first is the default:")
		for _, suite := range suites {
			fmt.Fprint(os.Stderr, " ", suite.name)
		}
		fmt.Fprintln(os.Stderr)
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen, ok := choose(flag.Args())
	if !ok || s.runs < 1 {
		flag.Usage()
		os.Exit(2)
	}
	report := func(results []result) error {
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(results)
		}
		return printTable(os.Stdout, results)
	}
	if err := run(chosen, s, report); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(names []string) (chosen []suite, ok bool) {
	if len(names) == 0 {
		return suites[:1], true
	}
	for _, name := range names {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return nil, false
		}
		chosen = append(chosen, suites[i])
	}
	return chosen, true
}

// run reports before it removes the copies, which can take minutes.
func run(chosen []suite, s settings, report func([]result) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	var from, to syscall.Stat_t
	if syscall.Stat(s.from, &from) == nil && syscall.Stat(s.to, &to) == nil && from.Dev == to.Dev {
		return fmt.Errorf("%s and %s are on one file system; choose another with -from or -to", s.from, s.to)
	}
	for _, dir := range []*string{&s.from, &s.to} {
		if *dir, err = filepath.Abs(*dir); err != nil {
			return err
		}
		if *dir, err = os.MkdirTemp(*dir, "dac-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(*dir)
	}
	// The journal is part of the work, so it goes where the copies go.
	if err := os.Setenv("XDG_STATE_HOME", filepath.Join(s.to, "state")); err != nil {
		return err
	}
	var results []result
	for _, suite := range chosen {
		more, err := suite.run(ctx, s)
		if results = append(results, more...); err != nil {
			return errors.Join(report(results), fmt.Errorf("%s: %w", suite.name, err))
		}
	}
	return report(results)
}
