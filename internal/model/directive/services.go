package directive

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/model"
)

const (
	defaultKeep, mostKept = 2, 1000
	defaultMarker         = "COMPLETE"

	defaultInterval, shortestInterval = 5 * time.Second, time.Second
	maxJournals                       = 16
)

// ends reads the two directories of a service.
func (p *parser) ends(a arguments) (source model.Location, destination string) {
	var err error
	if w := p.required(a, "source", "$"+jobVariable+"/"+a.verb+"s"); w.text != "" {
		source, err = p.location(w)
		if err != nil {
			p.refuse(a.line, "source= %v", err)
		}
	}
	if w := p.required(a, "destination", "/full/path"); w.text != "" {
		destination, err = p.central(w)
		if err != nil {
			p.refuse(a.line, "destination= %v", err)
		}
	}
	return source, destination
}

func (p *parser) readCheckpoint(a arguments) {
	c := model.Checkpoint{Line: a.line, Keep: defaultKeep, Marker: defaultMarker}
	c.Source, c.Destination = p.ends(a)
	if text := a.values["keep"].text; text != "" {
		c.Keep, _ = strconv.Atoi(text)
		if c.Keep < 1 || c.Keep > mostKept { // what is no number is zero
			p.refuse(a.line, "keep= %s is not a number from 1 to %d; write one such as keep=2", quote(text), mostKept)
		}
	}
	if text := a.values["marker"].text; text != "" {
		c.Marker = text
		if !filepath.IsLocal(text) || text == "." || len(text) > MaxPathBytes {
			p.refuse(a.line, "marker= %s is not inside a checkpoint's directory; write a name such as marker=done", quote(text))
		}
	}
	if other := p.request.Checkpoint; other != nil {
		p.refuse(a.line, "a job has one checkpoint line, and line %d is the first; keep one", other.Line)
		return
	}
	p.request.Checkpoint = &c
}

func (p *parser) readJournal(a arguments) {
	j := model.Journal{Line: a.line, Interval: defaultInterval}
	j.Source, j.Destination = p.ends(a)
	if text := a.values["interval"].text; text != "" {
		var err error
		j.Interval, err = model.ParseDuration(text)
		if err != nil {
			p.refuse(a.line, "interval= %v", err)
		} else if j.Interval < shortestInterval {
			p.refuse(a.line, "interval= %s is too short; write %s or more", quote(text), shortestInterval)
		}
	}
	if len(p.request.Journals) == maxJournals {
		p.refuse(a.line, "a job has at most %d journal lines; put the files under fewer directories", maxJournals)
		return
	}
	p.request.Journals = append(p.request.Journals, j)
}

// serviceStages shows the services as the copies that they make, for the checks that stages get.
func serviceStages(r model.Request) (stages []model.Stage) {
	if c := r.Checkpoint; c != nil {
		stages = append(stages, model.Stage{Line: c.Line, Type: model.Directory, Central: c.Destination, Buffer: c.Source})
	}
	for _, j := range r.Journals {
		stages = append(stages, model.Stage{Line: j.Line, Type: model.Directory, Central: j.Destination, Buffer: j.Source})
	}
	return stages
}

// checkServices keeps two services out of one directory, where each would take the other's files for strangers.
func (p *parser) checkServices() {
	stages := serviceStages(p.request)
	for i, s := range stages {
		if j := slices.IndexFunc(stages[:i], func(other model.Stage) bool { return other.Central == s.Central }); j >= 0 && s.Central != "" {
			p.refuse(s.Line, "line %d has the same destination, %s; give each its own directory", stages[j].Line, quote(s.Central))
		}
		if strings.ContainsAny(s.Buffer.Path, "\n\v") {
			p.refuse(s.Line, "source= has a line break; choose another name")
		}
	}
}
