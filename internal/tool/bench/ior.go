package bench

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

const mebibytesInMB = 1.048576

var (
	iorLine    = regexp.MustCompile(`(?m)^(write|read) +([0-9]+\.[0-9]+) +[0-9.]+ +[0-9.]+ .* POSIX `)
	mdtestLine = regexp.MustCompile(`(?m)^ +File (creation|stat|read|removal) *:? +([0-9]+\.[0-9]+) `)
)

func (t trial) iorPerProcess() ([]Result, error) { return t.ior("-F") }
func (t trial) iorShared() ([]Result, error)     { return t.ior() }

// ior flushes its writes, and has each process read what another node's wrote.
func (t trial) ior(more ...string) ([]Result, error) {
	if !t.Buffered {
		more = append(more, "--posix.odirect")
	}
	args := []string{"ior", "-a", "POSIX", "-w", "-r", "-e", "-C", "-t", "1m", "-b", fmt.Sprint(int64(t.bytesEach())), "-o", "data"}
	output, err := t.underMPI(append(args, more...)...)
	if err != nil {
		return nil, err
	}
	return parseIOR(output)
}

// parseIOR reads the summary, whose first figure is in MiB/s.
func parseIOR(output []byte) (results []Result, _ error) {
	for _, match := range iorLine.FindAllStringSubmatch(string(output), -1) {
		if value, err := strconv.ParseFloat(match[2], 64); err == nil {
			results = append(results, Result{Operation: match[1], Value: value * mebibytesInMB, Unit: megabytes})
		}
	}
	if len(results) != 2 {
		return nil, errors.New("ior printed no summary of a write and a read")
	}
	return results, nil
}

// mdtest makes empty files, up to 1,024 in a directory, with each process in a tree of its own.
func (t trial) mdtest() ([]Result, error) {
	perDirectory := min(t.filesEach(), 1024)
	directories := t.filesEach() / perDirectory
	output, err := t.underMPI("mdtest", "-F", "-u", "-L", "-z", "1", "-b", fmt.Sprint(directories), "-I", fmt.Sprint(perDirectory), "-d", "tree")
	if err != nil {
		return nil, err
	}
	return parseMdtest(output)
}

func parseMdtest(output []byte) (results []Result, _ error) {
	names := map[string]string{"creation": "create", "stat": "stat", "read": "read", "removal": "remove"}
	for _, match := range mdtestLine.FindAllStringSubmatch(string(output), len(names)) { // a table of times may follow
		if value, err := strconv.ParseFloat(match[2], 64); err == nil {
			results = append(results, Result{Operation: names[match[1]], Value: value, Unit: operations})
		}
	}
	if len(results) != len(names) {
		return nil, errors.New("mdtest printed no summary of four phases")
	}
	return results, nil
}
