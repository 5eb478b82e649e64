package api

import "time"

// Doctor has every host examine itself. It is administration, and changes nothing.
var Doctor = Procedure[Empty, Diagnosis]{"Doctor"}

// A Finding is something that is wrong, and its cure.
type Finding struct {
	Host    string `json:"host"`
	Check   string `json:"check"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// A Diagnosis holds the hosts' findings, and what Slurm's settings must agree with.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
	// Examined names the hosts that answered.
	Examined []string `json:"examined"`
	// ComputeNodes is nil in standalone mode, where any name will do.
	ComputeNodes []string      `json:"compute_nodes"`
	Pools        []string      `json:"pools"`
	Operators    []uint32      `json:"operators"`
	LingerLimit  time.Duration `json:"linger_limit_ns"`
	// Cluster is the Slurm cluster that dacd's own squeue and scontrol reach, and QueueProblem why they reach none.
	Cluster      string `json:"cluster,omitempty"`
	QueueProblem string `json:"queue_problem,omitempty"`
}

// An Examination tells a host what the pools need of it.
type Examination struct {
	Backends []string `json:"backends,omitempty"`
	// Directories are those of directory pools.
	Directories []string `json:"directories,omitempty"`
}
