package api

import (
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler/slurm/chain"
)

// Chains of jobs.
var (
	// GetResults says how the output of jobs stands. Anybody may ask about any job, but only its owner is told why.
	GetResults = Procedure[ResultsRequest, ResultsResponse]{"GetResults"}
	// WatchChains has the controller look soon for jobs that the submit filter has deferred. It is for Slurm's user.
	WatchChains = Procedure[WatchChainsRequest, Empty]{"WatchChains"}
)

// MaxResultsJobs bounds a ResultsRequest.
const MaxResultsJobs = 10_000

// ResultsRequest names jobs by token or Status.UniqueName. The id of an array or a heterogeneous job means all of it.
type ResultsRequest struct {
	Jobs []string `json:"jobs"`
}

// ResultsResponse has, for each name that is on record, the latest run of each job that it means.
type ResultsResponse struct {
	Runs map[string][]RunResults `json:"runs"`
}

// RunResults says how the output of one run stands.
type RunResults struct {
	Token   string         `json:"token"`
	Slurm   model.SlurmJob `json:"slurm,omitzero"`
	Results model.Results  `json:"results"`
	Reason  string         `json:"reason,omitempty"`
}

// WatchChainsRequest names the Slurm cluster whose filter is calling.
type WatchChainsRequest struct {
	Cluster string `json:"cluster"`
}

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

// OverlapLimit is how long a host may spend on an OverlapQuery.
const OverlapLimit = 5 * time.Second

// An OverlapQuery asks which Writers may change what the Reader stages in.
type OverlapQuery struct {
	Reader  Party   `json:"reader"`
	Writers []Party `json:"writers"`
}

// A Party is a job, with where it reads or writes.
type Party struct {
	ID     model.ID     `json:"id,omitempty"`
	User   model.User   `json:"user"`
	Places model.Places `json:"places"`
}

// An Overlap names a writer. MayWrite means that its user is the reader's, or has the right to write there.
type Overlap struct {
	ID       model.ID `json:"id"`
	MayWrite bool     `json:"may_write,omitempty"`
}
