package protocol

import "dataaccelerator/internal/scheduler/slurm/chain"

// A ChainRequest is for a host whose Slurm commands talk to Cluster. It carries out the
// Orders, or else lists the Jobs, or else lists the deferred jobs and those that they wait for.
type ChainRequest struct {
	Cluster string        `json:"cluster"`
	Orders  []chain.Order `json:"orders,omitempty"`
	Jobs    []uint32      `json:"jobs,omitempty"`
}

// A ChainAnswer holds the jobs that were listed.
type ChainAnswer struct {
	Jobs []chain.Job `json:"jobs,omitempty"`
}
