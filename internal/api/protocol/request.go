package protocol

import (
	"time"

	"dataaccelerator/internal/model"
)

// An HostRequest is a piece of administration, done once while its caller waits.
// Each ends with a fresh Inventory; an empty one asks for nothing else.
type HostRequest struct {
	Number int `json:"number"`
	// Adopt is a device's path, to be labelled as Drive.
	Adopt string `json:"adopt,omitempty"`
	Force bool   `json:"force,omitempty"`
	// Identify asks for the Path under which the inventory has a device.
	Identify string `json:"identify,omitempty"`
	// Forget wipes Drive's label.
	Forget bool          `json:"forget,omitempty"`
	Drive  model.DriveID `json:"drive,omitempty"`
	// Examine asks for Findings.
	Examine *Examination `json:"examine,omitempty"`
	// Plan asks how the host makes its part of a volume.
	Plan *Volume `json:"plan,omitempty"`
	// Recall asks for a whole Claim.
	Recall model.ID `json:"recall,omitempty"`
	// Queue asks for Slurm's jobs.
	Queue bool   `json:"queue,omitempty"`
	Iperf *Iperf `json:"iperf,omitempty"`
	// Chains and Overlaps each ask for the answer of that name.
	Chains   *ChainRequest `json:"chains,omitempty"`
	Overlaps *OverlapQuery `json:"overlaps,omitempty"`
}

// An Answer ends an errand.
type Answer struct {
	Error    string          `json:"error,omitempty"`
	Findings []model.Finding `json:"findings,omitempty"`
	Plan     string          `json:"plan,omitempty"`
	Path     string          `json:"path,omitempty"`
	Claim    *model.Claim    `json:"claim,omitempty"`
	// Queue is nil from a host that did not ask Slurm.
	Queue    *Queue       `json:"queue,omitempty"`
	Chains   *ChainAnswer `json:"chains,omitempty"`
	Overlaps []Overlap    `json:"overlaps,omitempty"`
	// Rate is what iperf3 got, in bytes a second.
	Rate model.Size `json:"rate,omitempty"`
	// Clock is the host's, as it finished.
	Clock time.Time `json:"clock"`
}

// A Queue is the ids of all jobs that Slurm knows.
type Queue struct {
	Jobs []string `json:"jobs"`
	// Cluster is that Slurm's name, if it is known.
	Cluster string `json:"cluster,omitempty"`
}

// An Iperf errand starts a listener at each of Serve, or sends to all of Reach at once. Both hold hosts with ports.
type Iperf struct {
	Serve []string `json:"serve,omitempty"`
	Reach []string `json:"reach,omitempty"`
}

// An Examination tells a host what the pools need of it.
type Examination struct {
	Backends []string `json:"backends,omitempty"`
	// Directories are those of directory pools.
	Directories []string `json:"directories,omitempty"`
}
