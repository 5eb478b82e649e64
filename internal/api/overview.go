package api

import (
	"time"

	"dataaccelerator/internal/model"
)

// Measurements of the whole cluster, for administrators.
var (
	// GetOverview answers from memory, and asks no host.
	GetOverview = Procedure[Empty, Overview]{"GetOverview"}
	// MeasureLinks runs iperf3 between compute nodes and each server in turn, and stores the rates.
	MeasureLinks = Procedure[Empty, HostsResponse]{"MeasureLinks"}
)

// An Overview is what the status page and the metrics show.
type Overview struct {
	Time   time.Time    `json:"time"`
	Leader string       `json:"leader"`
	Pools  []model.Pool `json:"pools"`
	Hosts  []HostStatus `json:"hosts"`
	Drives []DriveLoad  `json:"drives"`
	// Buffers holds those that are not released, and the last few that are, oldest first.
	Buffers []Status `json:"buffers"`
	Totals  Totals   `json:"totals"`
}

// A DriveLoad is an adopted drive, with what is on it.
type DriveLoad struct {
	DriveStatus
	// Shares holds the usable bytes that each buffer has, by its serial.
	Shares map[int32]model.Size `json:"shares,omitempty"`
	// IO counts since the controller began to lead.
	IO model.IO `json:"io"`
}

// Totals count since the controller began to lead.
type Totals struct {
	Steps  map[model.Action]StepTotal `json:"steps"`
	Phases map[model.Phase]PhaseTotal `json:"phases"`
	// Drops counts the buffers that were erased with unsaved output.
	Drops int64 `json:"drops"`
	// Datasets counts the jobs' lines that have got theirs, and Evictions the sets that were erased for their room.
	Datasets  model.DatasetCounts `json:"datasets"`
	Evictions int64               `json:"dataset_evictions"`
}

// A StepTotal counts the attempts at an action that have ended.
type StepTotal struct {
	Done   int64      `json:"done"`
	Failed int64      `json:"failed"`
	Files  int64      `json:"files"`
	Bytes  model.Size `json:"bytes"`
}

// A PhaseTotal counts the stays in a phase that have ended.
type PhaseTotal struct {
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
}

// Activity is what a buffer is doing at the moment.
type Activity struct {
	Used      model.Size `json:"used_bytes"`
	ReadRate  model.Size `json:"read_bytes_per_second"`
	WriteRate model.Size `json:"written_bytes_per_second"`
	Copies    []Copy     `json:"copies,omitempty"`
}

// A Copy is a transfer that is under way.
type Copy struct {
	Action model.Action `json:"action"`
	// Path is its first central path.
	Path string `json:"path"`
	model.Transfer
}
