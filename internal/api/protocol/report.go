package protocol

import "dataaccelerator/internal/model"

// A Report is a host's news since its last one.
type Report struct {
	Results   []Result   `json:"results,omitempty"`
	Inventory *Inventory `json:"inventory,omitempty"`
	Meters    *Meters    `json:"meters,omitempty"`
	// Answers holds each by the number of its request.
	Answers  map[int]Answer `json:"answers,omitempty"`
	Messages []TaskMessage  `json:"messages,omitempty"`
}

// OnlyMessages reports whether r has nothing for the controller itself.
func (r *Report) OnlyMessages() bool {
	return len(r.Results) == 0 && r.Inventory == nil && r.Meters == nil && len(r.Answers) == 0
}

// A Result is a task's outcome or, until Done, its progress.
type Result struct {
	Task TaskID `json:"task"`
	Done bool   `json:"done,omitempty"`
	model.Outcome
}

// An Inventory is what a host has.
type Inventory struct {
	model.HostFacts
	Devices []model.Device `json:"devices,omitempty"`
	// Boot differs after each start of its kernel.
	Boot     string   `json:"boot,omitempty"`
	Holdings Holdings `json:"holdings,omitzero"`
}

// Holdings are what a host has of buffers, by its own account.
type Holdings struct {
	// Claims are brief, as Claim.On makes them.
	Claims []model.Claim `json:"claims,omitempty"`
	// Attached holds the tokens of the jobs that have mounts.
	Attached []string `json:"attached,omitempty"`
}

// Meters are a host's readings.
type Meters struct {
	Buffers map[model.ID]model.Reading `json:"buffers,omitempty"`
	Rails   []model.Traffic            `json:"rails,omitempty"`
}
