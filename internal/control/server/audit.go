package server

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// maxDetailBytes bounds an event, whose detail may quote a user's paths.
const maxDetailBytes = 1024

// audit adds an event to the next commit. A nil caller is the controller itself.
func (c *Controller) audit(caller *api.Caller, e model.Event) {
	c.lastEvent++
	e.Number, e.Time = c.lastEvent, time.Now()
	if caller != nil {
		e.UID, e.Host = new(caller.UID), caller.Host
	}
	if len(e.Detail) > maxDetailBytes {
		e.Detail = strings.ToValidUTF8(e.Detail[:maxDetailBytes], "") + "..."
	}
	c.events = append(c.events, e)
	c.edited.Set()
}

func (c *Controller) auditBuffer(caller *api.Caller, action string, b *model.Buffer, detail string) {
	c.audit(caller, model.Event{Action: action, Object: b.UniqueName(), Owner: new(b.Owner), Detail: detail})
}

// Note returns once a deed that changes no record is in the audit record.
func (c *Controller) Note(ctx context.Context, caller api.Caller, action, detail string) error {
	return c.administer(ctx, func() error {
		c.audit(&caller, model.Event{Action: action, Detail: detail})
		return nil
	})
}

// auditLosses notes what a buffer has dropped since its last commit.
func (c *Controller) auditLosses(e *entry) {
	if b := e.work; e.saved != nil && len(b.Dropped) > len(e.saved.Dropped) {
		c.auditBuffer(nil, "drop", b, strings.Join(b.Dropped[len(e.saved.Dropped):], "; "))
	}
}

// logEvents gives the site a copy that outlasts store.AuditLength.
func logEvents(events []model.Event) {
	for _, e := range events {
		fields := []any{"number", e.Number, "action", e.Action, "object", e.Object, "detail", e.Detail}
		if e.UID != nil {
			fields = append(fields, "uid", *e.UID, "host", e.Host)
		}
		slog.Info("audit", fields...)
	}
}

func (c *Controller) listEvents(ctx context.Context, _ api.Caller, r api.AuditRequest) (api.AuditResponse, error) {
	const page = 1000
	response := api.AuditResponse{Events: []*model.Event{}}
	if r.Count < 1 {
		return response, api.Invalid("%d is no number of events; give 1 or more", r.Count)
	}
	var newest int64
	if err := c.administer(ctx, func() error { newest = c.lastEvent; return nil }); err != nil {
		return response, err
	}
	for last := newest; last > max(newest-store.AuditLength, 0) && len(response.Events) < r.Count; last -= page {
		events, err := c.store.Events(ctx, max(last-page+1, 1), last)
		if err != nil {
			return response, api.Unavailable("%w", err)
		}
		for _, e := range slices.Backward(events) {
			if name, _, _ := strings.Cut(e.Object, "@"); len(response.Events) < r.Count && (r.Object == "" || r.Object == name || r.Object == e.Object) {
				response.Events = append(response.Events, e)
			}
		}
	}
	slices.Reverse(response.Events)
	return response, nil
}
