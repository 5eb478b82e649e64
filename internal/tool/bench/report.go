// Package bench drives fio, IOzone, IOR, mdtest and io500, and reports what they measure.
package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"dataaccelerator/internal/model"
)

const (
	reportVersion  = 1
	maxReportBytes = 16 << 20
)

// The units.
const (
	megabytes  = "MB/s"
	operations = "operations/s"
	millis     = "ms"
	seconds    = "s"
)

// A Report is one run of some suites.
type Report struct {
	Version int       `json:"version"`
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	// Target says what was measured.
	Target   string   `json:"target"`
	Settings Settings `json:"settings"`
	Nodes    int      `json:"nodes"`
	Results  []Result `json:"results"`
	// Limits holds the hardware's bytes a second, by the number of servers. That is 0 for a plain directory.
	Limits map[int]model.Size `json:"limits_bytes_per_second"`
	Notes  []string           `json:"notes,omitempty"`
	// Failures lists the tools that did not finish.
	Failures []string `json:"failures,omitempty"`
}

// A Result is one figure.
type Result struct {
	Suite     string `json:"suite"`
	Tool      string `json:"tool"`
	Operation string `json:"operation"`
	Processes int    `json:"processes"`
	Servers   int    `json:"servers"`
	// Load is the operations a second under which a latency was taken.
	Load  float64 `json:"load,omitempty"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	// Invalid marks an IO500 score that the list would not take.
	Invalid bool `json:"not_valid_for_the_list,omitempty"`
}

// NewReport returns an empty one.
func NewReport(name, target string, s Settings) *Report {
	return &Report{
		Version: reportVersion, Name: name, Started: time.Now(), Target: target, Settings: s,
		Results: []Result{}, Limits: map[int]model.Size{},
	}
}

// Add takes in a run on a number of servers.
func (r *Report) Add(run *Report) {
	r.Nodes = run.Nodes
	r.Results = append(r.Results, run.Results...)
	r.Failures = append(r.Failures, run.Failures...)
	maps.Copy(r.Limits, run.Limits)
	for _, note := range run.Notes {
		r.Note("%s", note)
	}
}

// Note adds a remark, once.
func (r *Report) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// Load refuses a file that is no report of this format.
func Load(path string) (*Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r := new(Report)
	switch err := json.NewDecoder(io.LimitReader(file, maxReportBytes)).Decode(r); {
	case r.Version > reportVersion:
		return nil, fmt.Errorf("%s has format %d and this release reads %d; upgrade dacctl", path, r.Version, reportVersion)
	case err != nil || r.Version == 0 || r.Results == nil:
		return nil, fmt.Errorf("%s is not the JSON that dacctl bench writes, or is over 16 MiB", path)
	}
	return r, nil
}
