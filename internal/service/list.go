// Package service is the contract for what a job can ask for beside its buffer.
package service

import (
	"fmt"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// A Service is something that a job can ask for beside its buffer.
type Service interface{ Name() string }

// A List holds services in the order in which they are set up.
type List []Service

// Language returns the directives, with those of the services.
func (List) Language() directive.Language { return directive.Language{} }

// Environment returns a job's variables as KEY=VALUE.
func (List) Environment(mountRoot, token string, r model.Request) []string {
	return model.Environment(mountRoot, token, r)
}

// Uses returns what a request asks of the services.
func (List) Uses(r model.Request) model.Services {
	b := model.Buffer{Request: r}
	b.Volume = &model.Volume{}
	return b.Services()
}

// Derive fills in what a record's request asks of the services.
func (List) Derive(*model.Buffer) {}

// A Description is one field of what dacctl shows of a request.
type Description struct {
	Label string
	Lines []string
}

// Describe returns what a request asks of the services, for people.
func (List) Describe(r model.Request) (all []Description) {
	if c := r.Checkpoint; c != nil {
		all = append(all, Description{"Checkpoints:", []string{fmt.Sprintf("%s from %s, keeping %d", c.Destination, c.Source, c.Keep)}})
	}
	journals := Description{Label: "Journals:"}
	for _, j := range r.Journals {
		journals.Lines = append(journals.Lines, fmt.Sprintf("%s from %s, every %s", j.Destination, j.Source, j.Interval))
	}
	all = append(all, journals)
	if r.Job != nil {
		all = append(all, Description{"Cache of:", []string{r.Job.Cached}})
	}
	return all
}
