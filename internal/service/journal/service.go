package journal

import (
	"fmt"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
	"dataaccelerator/internal/service"
)

const (
	defaultInterval  = 5 * time.Second
	shortestInterval = time.Second
	mostLines        = 16
)

// Service is what a #DW journal line asks for.
type Service struct{}

var _ interface {
	service.Parser
	service.Describer
	service.Beginner
	service.Runner
	service.Finisher
	service.Claimer
	service.Accounter
} = Service{}

// settings are what the mover needs beyond the two directories.
type settings struct {
	Interval time.Duration `json:"interval_ns"`
}

// Name implements service.Service.
func (Service) Name() string { return "journal" }

// Verbs implements service.Parser.
func (s Service) Verbs() []directive.Verb {
	return []directive.Verb{{Name: s.Name(), Keys: []string{"source", "destination", "interval"}, Read: readLine}}
}

func readLine(l directive.Line) {
	j := model.Journal{Line: l.Number, Source: l.Source(), Destination: l.Central("destination"), Interval: defaultInterval}
	if text := l.Value("interval"); text != "" {
		var err error
		j.Interval, err = model.ParseDuration(text)
		if err != nil {
			l.Refuse("interval= %v", err)
		} else if j.Interval < shortestInterval {
			l.Refuse("interval= %s is too short; write %s or more", directive.Quote(text), shortestInterval)
		}
	}
	if len(l.Request.Journals) == mostLines {
		l.Refuse("a job has at most %d journal lines; put the files under fewer directories", mostLines)
		return
	}
	l.Request.Journals = append(l.Request.Journals, j)
}

// Uses implements service.Service.
func (Service) Uses(r model.Request) (uses []model.ServiceUse) {
	for _, j := range r.Journals {
		uses = append(uses, model.ServiceUse{
			Line: j.Line, Settings: service.Encode(settings{j.Interval}), Source: &j.Source, Central: j.Destination,
			Saves: "the journals for " + j.Destination,
		})
	}
	return uses
}

// Describe implements service.Describer.
func (Service) Describe(r model.Request) service.Description {
	d := service.Description{Label: "Journals:"}
	for _, j := range r.Journals {
		d.Lines = append(d.Lines, fmt.Sprintf("%s from %s, every %s", j.Destination, j.Source, j.Interval))
	}
	return d
}
