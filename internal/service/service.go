// Package service is the contract for what a job can ask for beside its buffer, such as checkpoints or a cache.
// A service is a value with no state. Beyond Service it implements those of the small interfaces that it needs:
// the ones in this file, which are pure; Attacher, on the job's nodes; and the hooks that take a Work, in the mover.
// Package all lists the services.
package service

import (
	"encoding/json"
	"fmt"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// A Service is something that a job can ask for beside its buffer.
type Service interface {
	// Name is stored in records and sent to hosts, so it must never change.
	Name() string
	// Uses returns what a request asks of the service, which is usually nothing.
	// It is also given requests whose lines were refused. The list fills in Service, InMover and OnNodes.
	Uses(model.Request) []model.ServiceUse
}

// A Parser has #DW lines of its own.
type Parser interface {
	Verbs() []directive.Verb
}

// An Exporter adds to the environment of the jobs that use it.
type Exporter interface {
	// Environment returns variables as KEY=VALUE. Slurm asks for them before it has chosen the nodes.
	Environment(mountRoot, token string, r model.Request) []string
}

// A Describer has something to say in dacctl show and dacctl check, about a request that uses it.
type Describer interface {
	Describe(model.Request) Description
}

// A Description is one field of what dacctl shows.
type Description struct {
	Label string
	Lines []string
}

// A NodePlanner is an Attacher that tells each node something else. Any other tells them all its use's Settings.
type NodePlanner interface {
	// NodeSettings is given the job's volume, with its secret, and a node's place among the job's nodes.
	NodeSettings(v protocol.Volume, index int) json.RawMessage
}

// Encode returns a service's settings as records and orders hold them. It panics for a type that JSON cannot hold.
func Encode(settings any) json.RawMessage {
	data, err := json.Marshal(settings)
	if err != nil {
		panic(fmt.Sprintf("a %T cannot be a service's settings: %v", settings, err))
	}
	return data
}

// Decode undoes Encode.
func Decode[Settings any](data json.RawMessage) (settings Settings, _ error) {
	if err := json.Unmarshal(data, &settings); err != nil {
		return settings, fmt.Errorf("read the service's settings: %w", err)
	}
	return settings, nil
}

// AddLine puts a line of s into the request, which needs no field for it.
func AddLine(s Service, l directive.Line, settings any) {
	l.Request.Services = append(l.Request.Services, model.ServiceLine{Service: s.Name(), Line: l.Number, Settings: Encode(settings)})
}

// Lines returns those that AddLine has put into a request for s.
func Lines(s Service, r model.Request) (lines []model.ServiceLine) {
	for _, l := range r.Services {
		if l.Service == s.Name() {
			lines = append(lines, l)
		}
	}
	return lines
}
