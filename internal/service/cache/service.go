package cache

import (
	"fmt"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
)

const (
	// slotsDir, at the top of the buffer, holds the cached files.
	slotsDir = "cache"
	// linkName, beside the job's mount point, leads to the cache's mount.
	linkName = "cache"
)

// Service is what type=cache on a jobdw line asks for.
type Service struct{}

var _ interface {
	service.Exporter
	service.Describer
	service.Attacher
	service.Beginner
	service.Runner
	service.Finisher
	service.Undoer
	service.Rescuer
} = Service{}

// settings are what the nodes and the mover are told.
type settings struct {
	Dir      string `json:"dir"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// Name implements service.Service.
func (Service) Name() string { return "cache" }

// Uses implements service.Service. Only a striped cache takes writes.
func (Service) Uses(r model.Request) []model.ServiceUse {
	if r.Job == nil || r.Job.Cached == "" {
		return nil
	}
	s := settings{Dir: r.Job.Cached, ReadOnly: !r.Job.Has(model.Striped)}
	use := model.ServiceUse{
		Line: r.Job.Line, Settings: service.Encode(s), Central: s.Dir, Reads: true, HandlesLoss: true,
		Takeover: &model.Takeover{Dir: slotsDir, Link: linkName},
	}
	if !s.ReadOnly {
		use.Saves = "the cached writes to " + s.Dir
		use.Undo = &model.Undo{
			What: "the cache's unfinished write-backs",
			Risk: fmt.Sprintf("a file in %s may be half written, with its old content in a file named .dacpart-*.old.NAME", s.Dir),
		}
	}
	return []model.ServiceUse{use}
}

// Environment implements service.Exporter.
func (Service) Environment(mountRoot, token string, r model.Request) (variables []string) {
	top := model.Beside(mountRoot, token, linkName) + "/"
	if r.Job.Has(model.Striped) {
		variables = append(variables, "DW_JOB_STRIPED_CACHE="+top)
	}
	if r.Job.Has(model.LoadBalance) {
		variables = append(variables, "DW_JOB_LDBAL_CACHE="+top)
	}
	return variables
}

// Describe implements service.Describer.
func (Service) Describe(r model.Request) service.Description {
	return service.Description{Label: "Cache of:", Lines: []string{r.Job.Cached}}
}
