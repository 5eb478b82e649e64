// Package service_test shows that a new service needs one folder, and one line in the list.
package service_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
	"dataaccelerator/internal/service"
)

// stamp is the toy. Its line, "#DW stamp source=DIR destination=DIR word=WORD", gives each node a file
// with the word in it, and saves a directory when the job ends, unless the destination has a file named "closed".
type stamp struct{}

type stampSettings struct {
	Source            model.Location
	Destination, Word string
}

func (stamp) Name() string { return "stamp" }

func (s stamp) Verbs() []directive.Verb {
	read := func(l directive.Line) {
		if l.Value("word") == "" {
			l.Refuse("stamp needs word=")
		}
		service.AddLine(s, l, stampSettings{l.Source(), l.Central("destination"), l.Value("word")})
	}
	return []directive.Verb{{Name: "stamp", Keys: []string{"source", "destination", "word"}, Read: read}}
}

func (s stamp) Uses(r model.Request) (uses []model.ServiceUse) {
	for _, line := range service.Lines(s, r) {
		settings, _ := service.Decode[stampSettings](line.Settings) // Verbs encoded them
		uses = append(uses, model.ServiceUse{
			Line: line.Line, Settings: line.Settings, Source: &settings.Source, Central: settings.Destination,
			Saves: "the stamped files for " + settings.Destination,
		})
	}
	return uses
}

func (stamp) Environment(mountRoot, token string, _ model.Request) []string {
	return []string{"DW_JOB_STAMP=" + model.Beside(mountRoot, token, "stamp")}
}

func (stamp) Attach(_ context.Context, n service.Node, _ account.Account, data json.RawMessage) error {
	settings, err := service.Decode[stampSettings](data)
	if err != nil {
		return err
	}
	return os.WriteFile(n.Beside("stamp"), []byte(settings.Word+" on "+n.Name), 0o644)
}

func (stamp) Detach(_ context.Context, n service.Node) error { return files.Remove(n.Beside("stamp")) }

func (stamp) Begin(_ context.Context, w service.Work) error { return os.MkdirAll(w.From, 0o777) }

func (stamp) Run(ctx context.Context, w service.Work) error {
	return w.Repeat(ctx, time.Hour, func(context.Context) (string, error) { return "stamping for job " + w.JobID, nil })
}

func (stamp) Finish(ctx context.Context, w service.Work) error {
	if _, err := os.Stat(filepath.Join(w.To, "closed")); err == nil {
		return errors.New("the destination is closed")
	}
	return w.Copy(ctx, w.From, w.To)
}
