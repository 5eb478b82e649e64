package bench

import (
	"fmt"
	"regexp"
	"strconv"

	"dataaccelerator/internal/model"
)

var iozoneLine = regexp.MustCompile(`Children see throughput for +[0-9]+ (initial writers|readers|random readers|random writers)` +
	`\s+= +([0-9]+\.[0-9]+) (kB|KB|ops)/sec`)

func parseIozone(output []byte, writers, readers string) ([]Result, error) {
	var results []Result
	for _, wanted := range [][2]string{{writers, "write"}, {readers, "read"}} {
		for _, match := range iozoneLine.FindAllStringSubmatch(string(output), -1) {
			if value, err := strconv.ParseFloat(match[2], 64); err != nil || match[1] != wanted[0] {
				continue
			} else if match[3] == "ops" {
				results = append(results, Result{Operation: wanted[1], Value: value, Unit: operations})
			} else {
				results = append(results, Result{Operation: wanted[1], Value: value * 1024 / 1e6, Unit: megabytes})
			}
		}
	}
	if len(results) != 2 {
		return nil, fmt.Errorf("iozone printed no figures for %s and %s", writers, readers)
	}
	return results, nil
}

// iozone times close and flush, keeps its files for the next phase, and does not stop all when the first process ends.
func (t trial) iozone(step string, size model.Size, more ...string) ([]byte, error) {
	args := []string{"iozone", "-t", fmt.Sprint(t.processes), "-s", fmt.Sprint(int64(size/model.KiB), "k"), "-c", "-e", "-w", "-x", "-+n"}
	if !t.Buffered {
		args = append(args, "-I")
	}
	return t.output(step, append(args, more...)...)
}

func (t trial) iozoneSequential() ([]Result, error) {
	output, err := t.iozone("", t.bytesEach(), "-r", "1m", "-i", "0", "-i", "1")
	if err != nil {
		return nil, err
	}
	return parseIozone(output, "initial writers", "readers")
}

// iozoneRandom takes a sixteenth of the size, since IOzone cannot be stopped by the clock.
func (t trial) iozoneRandom() ([]Result, error) {
	size := max(t.bytesEach()/16, model.MiB).RoundUp(model.MiB)
	if _, err := t.iozone("fill", size, "-r", "1m", "-i", "0"); err != nil {
		return nil, err
	}
	output, err := t.iozone("", size, "-r", "4k", "-i", "2", "-O")
	if err != nil {
		return nil, err
	}
	return parseIozone(output, "random writers", "random readers")
}
