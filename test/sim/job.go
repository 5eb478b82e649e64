package sim

import (
	"context"
	"fmt"
	"strings"

	"dataaccelerator/internal/api"
)

// A Job makes Slurm's calls for one job.
type Job struct {
	Room       *Room
	Token      string
	UID        uint32
	Directives []string
	Nodes      []string
}

// Calls lists a job's calls in order, by Slurm's names.
var Calls = []string{"setup", "data_in", "pre_run", "post_run", "data_out", "teardown"}

// Do makes calls in turn, until one fails.
func (j Job) Do(ctx context.Context, calls ...string) (err error) {
	client, job := j.Room.Client, api.Job{Token: j.Token}
	for _, call := range calls {
		switch call {
		case "setup":
			script := "#!/bin/sh\n" + strings.Join(j.Directives, "\n") + "\n"
			_, err = api.Setup.Call(ctx, client, api.SetupRequest{Token: j.Token, UID: j.UID, GID: j.UID, Script: []byte(script)})
		case "data_in":
			_, err = api.StageIn.Call(ctx, client, job)
		case "pre_run":
			_, err = api.Attach.Call(ctx, client, api.AttachRequest{Token: j.Token, Nodes: j.Nodes})
		case "post_run":
			_, err = api.Detach.Call(ctx, client, job)
		case "data_out":
			_, err = api.StageOut.Call(ctx, client, job)
		case "teardown", "hurry":
			_, err = api.Teardown.Call(ctx, client, api.TeardownRequest{Token: j.Token, Hurry: call == "hurry"})
		default:
			panic("no call is named " + call)
		}
		if err != nil {
			return fmt.Errorf("%s of job %s: %w", call, j.Token, err)
		}
	}
	return nil
}
