// Package scheduler_test shows that a scheduler needs only a folder and a line in the list.
package scheduler_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"regexp"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/scheduler"
)

// A toy is a scheduler whose queue is a directory on the admin hosts, with a file for each job.
type toy struct{}

const (
	// submitHost is the only host from which the toy's jobs may be driven.
	submitHost = "l1"
	// spoolVariable is how its part on the admin hosts finds the queue.
	spoolVariable = "TOY_SPOOL"
)

var toyToken = regexp.MustCompile(`^toy\.[a-z]+$`)

func (toy) Traits() scheduler.Traits { return scheduler.Traits{Name: "Toy"} }

func (toy) Owns(token string) bool { return toyToken.MatchString(token) }

func (toy) Authorize(caller api.Caller) error {
	if caller.Host != submitHost {
		return api.Denied("the toy's jobs are driven from %s, not from %s", submitHost, caller.Host)
	}
	return nil
}

func (toy) ListQueue(ctx context.Context, c scheduler.Controller) (scheduler.Queue, error) {
	hosts := c.AdminHosts()
	if len(hosts) == 0 {
		return scheduler.Queue{}, errors.New("no admin host is connected")
	}
	queue := scheduler.Queue{Source: scheduler.Source{Host: hosts[0]}}
	answer, err := c.Ask(ctx, hosts[0], nil)
	if err != nil {
		return queue, err
	}
	err = json.Unmarshal(answer, &queue.Tokens)
	return queue, err
}

func (toy) QueueAdvice() string { return "make the toy's spool" }

func (toy) Respond(context.Context, json.RawMessage) (json.RawMessage, error) {
	entries, err := os.ReadDir(os.Getenv(spoolVariable))
	if err != nil {
		return nil, err
	}
	var tokens []string
	for _, e := range entries {
		tokens = append(tokens, e.Name())
	}
	return json.Marshal(tokens)
}
