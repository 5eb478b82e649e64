package server

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// ErrNoAnswer means that a host may yet do what it was asked.
var ErrNoAnswer = errors.New("no answer")

// A HostError is a host's own word that it could not do what it was asked.
type HostError struct{ Host, Problem string }

func (e *HostError) Error() string { return "on " + e.Host + ": " + e.Problem }

// Ask sends a host one request, and waits for its answer. With a HostError it also returns what the host did give.
func Ask[In, Out any](ctx context.Context, c *Controller, host string, kind protocol.RequestKind[In, Out], in In) (out Out, _ error) {
	payload, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	answer, err := c.exchange(ctx, host, protocol.HostRequest{Kind: kind.Name, Payload: payload, Inventory: kind.Inventory})
	if err != nil {
		return out, err
	}
	if answer.Payload != nil {
		if err := json.Unmarshal(answer.Payload, &out); err != nil {
			return out, api.Failed("read the answer of %s to %s: %w", host, kind.Name, err)
		}
	}
	if answer.Error != "" {
		return out, api.Failed("%w", &HostError{Host: host, Problem: answer.Error})
	}
	return out, nil
}

func (c *Controller) exchange(ctx context.Context, host string, request protocol.HostRequest) (none protocol.Answer, _ error) {
	answered := make(chan protocol.Answer, 1)
	c.mu.Lock()
	conn := c.connections[host]
	if conn == nil {
		why := c.core.Refusal(host)
		c.mu.Unlock()
		if why != nil {
			return none, api.Failed("%s is refused: %s", host, why)
		}
		return none, api.Failed("no host named %q is connected; see dacctl nodes", host)
	}
	conn.lastRequest++
	request.Number = conn.lastRequest
	conn.answers[request.Number] = answered
	conn.queue(&protocol.Orders{Tasks: map[model.ID][]protocol.Task{}, Requests: []protocol.HostRequest{request}})
	c.mu.Unlock()
	select {
	case answer := <-answered:
		return answer, nil
	case <-conn.ctx.Done():
		return none, api.Failed("%w from %s, which disconnected; try again", ErrNoAnswer, host)
	case <-time.After(c.StepLimit):
		return none, api.Failed("%w from %s within %s; it may be erasing a drive, so see its dacd's log", ErrNoAnswer, host, c.StepLimit)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
