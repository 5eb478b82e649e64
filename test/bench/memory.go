package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

var thousands = flag.Int("thousands", 1000, "how many thousand files the workloads of a million have")

// copyPeak runs dacctl copy and returns its peak MiB. It goes through GNU time because
// Linux starts the peak of a direct child at this process's own.
func copyPeak(ctx context.Context, s settings, from, to string) (float64, error) {
	report := filepath.Join(s.from, "peak")
	if err := command(ctx, "time", "--format=%M", "--output="+report, s.dacctl, "copy", from, to); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(report)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	return kibibytes / 1024, err
}

// memorySuite copies a hundred thousand empty files and a million, resumes a copy of the million, and stages it in and back.
func memorySuite(ctx context.Context, s settings) ([]result, error) {
	if slices.Equal(s.only, []string{"round-trip"}) {
		source := filepath.Join(s.from, "case")
		if err := randomFiles(*thousands, 1000, 0)(ctx, source); err != nil {
			return nil, err
		}
		return roundTripPeaks(ctx, s, source)
	}
	peaks := result{Workload: "million-files", Tool: "dacctl copy", Unit: "MiB"}
	var trials []trial
	source := ""
	for _, directories := range []int{*thousands / 10, *thousands} {
		source = filepath.Join(s.from, fmt.Sprint("files-", directories))
		defer os.RemoveAll(source)
		if err := randomFiles(directories, 1000, 0)(ctx, source); err != nil {
			return nil, err
		}
		from := source
		trials = append(trials, trial{fmt.Sprint(directories*1000, " files"), func(round int) (float64, error) {
			if err := command(ctx, "sync", "-f", s.to); err != nil {
				return 0, err
			}
			started := time.Now()
			peak, err := copyPeak(ctx, s, from, filepath.Join(s.to, fmt.Sprint(filepath.Base(from), "-", round)))
			if err == nil && directories == *thousands {
				peaks.Samples = append(peaks.Samples, peak)
			}
			return time.Since(started).Seconds(), err
		}})
	}
	results, err := compare("ten-times-the-files", "s", s.labRuns, trials...)
	if err != nil {
		return nil, err
	}
	results[1].atMost(12, results[1].Ratio, "time over that of a tenth")
	resumed, err := resumedPeak(ctx, s, source)
	if err != nil {
		return results, err
	}
	memory := summarise([]result{peaks, {Workload: peaks.Workload, Tool: "dacctl copy, resumed", Unit: "MiB", Samples: []float64{resumed}}})
	memory[0].atMost(200, max(slices.Max(peaks.Samples), resumed), "peak MiB, resumed or not")
	trip, err := roundTripPeaks(ctx, s, source)
	return slices.Concat(results, memory, trip), err
}

// resumedPeak measures the retry of a first attempt that one file has failed.
func resumedPeak(ctx context.Context, s settings, source string) (float64, error) {
	destination := filepath.Join(s.to, "resumed")
	obstacle := filepath.Join(destination, "dir0", "file0")
	if err := os.MkdirAll(obstacle, 0o755); err != nil {
		return 0, err
	}
	var exit *exec.ExitError
	if err := command(ctx, s.dacctl, "copy", source, destination); !errors.As(err, &exit) || exit.ExitCode() != 1 {
		return 0, errors.Join(errors.New("the first attempt should fail on one file"), err)
	}
	if err := os.Remove(obstacle); err != nil {
		return 0, err
	}
	return copyPeak(ctx, s, source, destination)
}
