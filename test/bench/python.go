package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// imports prints where NumPy came from, so that the system's own cannot stand in.
const imports = `srun bin/python -c 'import numpy, scipy.integrate, scipy.linalg, scipy.optimize, scipy.signal, scipy.stats; print(numpy.__file__)' | grep -c "^$(pwd -P)/"`

// python has four nodes import NumPy and SciPy at once, from a venv that pip has filled.
func (l *jobLab) python() ([]result, error) {
	venv := filepath.Join(l.from, "venv")
	if err := command(l.ctx, "sh", "-ec", `/usr/bin/python3 -m venv "$0"; "$0/bin/pip" install --quiet numpy scipy; tar -cf "$0.tar" -C "$0" .`, venv); err != nil {
		return nil, err
	}
	archive, err := os.Open(venv + ".tar")
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	copying := l.command("alice", "ctl", "mkdir venv; tee venv.tar | tar -xf - -C venv")
	copying.Stdin = archive
	l.output(copying)

	var inside []result
	importing := func(name string, w way, load bool) trial {
		i := len(inside)
		inside = append(inside, result{Workload: "python-import", Tool: name, Unit: "s"})
		return trial{name, func(int) (float64, error) {
			source := l.fresh("venv")
			if load {
				l.run("alice", "ctl", "dacctl dataset load "+source)
			}
			seconds, printed := l.submit(w, source, fmt.Sprint("--nodes=", jobNodes), 1, "TIMEFORMAT=%R; { time "+imports+"; } 2>&1")
			if l.err != nil || len(printed) != 2 || printed[0] != strconv.Itoa(jobNodes) {
				return 0, fmt.Errorf("the job printed %q", printed)
			}
			took, err := strconv.ParseFloat(printed[1], 64)
			progress("  %s: %.1f s, of which the import took %.1f", name, seconds, took)
			inside[i].Samples = append(inside[i].Samples, took)
			return seconds, err
		}}
	}
	results, err := compare("python-job", "s", l.labRuns, importing(fromCentral.name, fromCentral, false),
		importing("data set, first run", asDataset, false), importing("data set, later run", asDataset, true), importing(fromTar.name, fromTar, false))
	if err != nil {
		return nil, err
	}
	inside[2].atLeast(5, 1/summarise(inside)[2].Ratio, "times as fast as from central storage")
	return append(results, inside...), nil
}
