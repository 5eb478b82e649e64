package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// FullStonewall is the seconds for which the IO500 list wants each phase to write.
const FullStonewall = 300

// The twelve phases that score.
var (
	bandwidthPhases = []string{"ior-easy-write", "ior-easy-read", "ior-hard-write", "ior-hard-read"}
	metadataPhases  = []string{
		"mdtest-easy-write", "mdtest-easy-stat", "mdtest-easy-delete",
		"mdtest-hard-write", "mdtest-hard-stat", "mdtest-hard-read", "mdtest-hard-delete", "find",
	}
	io500Line = regexp.MustCompile(`(?m)^\[RESULT\] +(\S+) +([0-9]+\.[0-9]+) (GiB/s|kIOPS)`)
)

func (t trial) io500() ([]Result, error) {
	const hardTransfer = 47008
	config := fmt.Sprintf("[global]\ndatadir = ./data\nresultdir = ./results\n[debug]\nstonewall-time = %d\n", t.Stonewall)
	if t.Stonewall < FullStonewall { // a short run must fit in a small buffer too
		config += fmt.Sprintf("[ior-easy]\nblockSize = %dm\ntransferSize = 1m\n", int64(t.bytesEach()>>20))
		config += fmt.Sprintf("[ior-hard]\nsegmentCount = %d\n", int64(t.bytesEach()/hardTransfer))
		config += fmt.Sprintf("[mdtest-easy]\nn = %d\n[mdtest-hard]\nn = %[1]d\n", t.filesEach())
	}
	if err := os.WriteFile(filepath.Join(t.Dir, "config.ini"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	output, err := t.underMPI("io500", "config.ini")
	if err != nil {
		return nil, err
	}
	return parseIO500(output, t.Stonewall < FullStonewall)
}

func parseIO500(output []byte, shortened bool) (results []Result, _ error) {
	phases := map[string]float64{}
	for _, match := range io500Line.FindAllStringSubmatch(string(output), -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		if err == nil && slices.Contains(slices.Concat(bandwidthPhases, metadataPhases), match[1]) {
			phases[match[1]] = value
			results = append(results, Result{Operation: match[1], Value: value, Unit: match[3]})
		}
	}
	if want := len(bandwidthPhases) + len(metadataPhases); len(phases) != want {
		return nil, fmt.Errorf("io500 printed %d of its %d phases", len(phases), want)
	}
	invalid := shortened || strings.Contains(string(output), "INVALID")
	bandwidth, metadata, total := io500Score(phases)
	return append(results,
		Result{Operation: "bandwidth", Value: bandwidth, Unit: "GiB/s", Invalid: invalid},
		Result{Operation: "metadata", Value: metadata, Unit: "kIOPS", Invalid: invalid},
		Result{Operation: "score", Value: total, Invalid: invalid}), nil
}

func io500Score(phases map[string]float64) (bandwidth, metadata, total float64) {
	mean := func(names []string) float64 {
		var values []float64
		for _, name := range names {
			values = append(values, phases[name])
		}
		return geometricMean(values...)
	}
	bandwidth, metadata = mean(bandwidthPhases), mean(metadataPhases)
	return bandwidth, metadata, geometricMean(bandwidth, metadata)
}

func geometricMean(values ...float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += math.Log(v)
	}
	return math.Exp(sum / float64(len(values)))
}
