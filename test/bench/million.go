package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"dataaccelerator/internal/api"
)

// watchMemory notes the most MiB that a host's processes have had together. The first figure is for dacd, its workers and
// the buffers' clients. The second is for the buffers' MooseFS servers, which take as much when they are empty.
const watchMemory = `cd /tmp; echo 0 0 >peaks; touch watching
	while [ -e watching ]; do
		ps -eo rss=,args= | awk -v before="$(<peaks)" '
			/awk|mounted on: \/central/ { next } /dacd|mfsmount/ { ours += $1 / 1024 } /mfsmaster|mfschunkserver/ { servers += $1 / 1024 }
			END { split(before, b); printf "%d %d\n", (ours > b[1] ? ours : b[1]), (servers > b[2] ? servers : b[2]) }' >peaks.new
		mv peaks.new peaks; sleep 0.25
	done >/dev/null 2>&1 &`

// million runs a first job on a tenth of the files and on all of them, and another after ten have changed.
// The job counts the files, so that the figure is the data set's and not the job's. There is one sample of each.
func (l *jobLab) million() ([]result, error) {
	l.run("alice", "ctl", "mkdir thousand; head -c 1000000 /dev/urandom | split -a 3 -d -b 1000 - thousand/")
	for _, host := range l.hosts() {
		l.run("root", host, watchMemory)
	}
	var results []result
	job := func(name, source string, files int) {
		seconds, printed := l.submit(asDataset, source, "", 1, "find . -type f | wc -l")
		progress("  %s: %.1f s", name, seconds)
		results = append(results, result{Workload: "million", Tool: name, Unit: "s", Samples: []float64{seconds}})
		if l.err == nil && printed[0] != strconv.Itoa(files) {
			l.err = fmt.Errorf("the job found %s files of %d", printed[0], files)
		}
	}
	var source string
	for _, directories := range []int{*thousands / 10, *thousands} {
		source = fmt.Sprint("/central/alice/thousands-", directories)
		l.run("alice", "ctl", fmt.Sprintf("mkdir %s; for d in {1..%d}; do mfsmakesnapshot thousand %[1]s/$d; done", source, directories))
		job(fmt.Sprint(directories*1000, " files"), source, directories*1000)
	}
	l.run("alice", "ctl", fmt.Sprintf(`cd %s; for d in {1..10}; do t=$(stat -c %%y $d/007); head -c 1000 /dev/urandom >$d/007; touch -d "$t" $d/007; done`, source))
	job("again, with ten changed", source, *thousands*1000)
	var last api.Status
	report := l.run("alice", "ctl", "dacctl show --json $(dacctl ls --all | awk '$1 + 0 > n { n = $1 + 0 } END { print n }')")
	if err := json.NewDecoder(strings.NewReader(report)).Decode(&last); err != nil || len(last.Datasets) != 1 {
		return nil, fmt.Errorf("the last job's report is %s", report)
	}
	results[1].atMost(12, summarise(results)[1].Ratio, "time over that of a tenth")
	results[2].atMost(10, float64(last.Datasets[0].Fetched.Files), "files fetched")

	peaks := []result{
		{Workload: "million-memory", Tool: "dacd, its workers and clients", Unit: "MiB", Samples: []float64{0}},
		{Workload: "million-memory", Tool: "MooseFS's servers", Unit: "MiB", Samples: []float64{0}},
	}
	for _, host := range l.hosts() {
		var ours, servers float64
		if _, err := fmt.Sscan(l.run("root", host, "rm /tmp/watching; cat /tmp/peaks"), &ours, &servers); err != nil {
			return nil, err
		}
		progress("  %s: %.0f MiB, and %.0f of MooseFS's servers", host, ours, servers)
		peaks[0].Samples[0], peaks[1].Samples[0] = max(peaks[0].Samples[0], ours), max(peaks[1].Samples[0], servers)
	}
	peaks[0].atMost(500, peaks[0].Samples[0], "peak MiB on any host")
	return append(results, summarise(peaks)...), nil
}
