package state

import (
	"log/slog"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// maxDetailBytes bounds an event, whose detail may quote a user's paths.
const maxDetailBytes = 1024

// audit adds an event to the next commit. A nil caller is the controller itself.
func (c *Core) audit(caller *api.Caller, e model.Event) {
	c.commits.lastEvent++
	e.Number = c.commits.lastEvent
	e.Time = c.now
	e.Object = model.ClipFact(e.Object)
	if caller != nil {
		e.UID, e.Host = new(caller.UID), caller.Host
	}
	if len(e.Detail) > maxDetailBytes {
		e.Detail = strings.ToValidUTF8(e.Detail[:maxDetailBytes], "") + "..."
	}
	c.commits.events = append(c.commits.events, e)
	c.commits.due = true
}

func (c *Core) auditBuffer(caller *api.Caller, action string, b *model.Buffer, detail string) {
	c.audit(caller, model.Event{Action: action, Object: b.UniqueName(), Owner: new(b.Owner), Detail: detail})
}

// auditLosses notes what a buffer has dropped since its last commit.
func (c *Core) auditLosses(e *entry) {
	if b := e.work; e.saved != nil && len(b.Dropped) > len(e.saved.Dropped) {
		c.auditBuffer(nil, "drop", b, strings.Join(b.Dropped[len(e.saved.Dropped):], "; "))
	}
}

// logEvents gives the site a copy that outlasts the stored one.
func (c *Core) logEvents(events []model.Event) {
	for _, e := range events {
		fields := []any{"number", e.Number, "action", e.Action, "object", e.Object, "detail", e.Detail}
		if e.UID != nil {
			fields = append(fields, "uid", *e.UID, "host", e.Host)
		}
		c.log(slog.LevelInfo, "audit", fields...)
	}
}

// Note puts an action that changes no record into the audit record.
type Note struct{ Action, Detail string }

func (r Note) start(c *Core, caller api.Caller) (wait, error) {
	c.audit(&caller, model.Event{Action: r.Action, Detail: r.Detail})
	return untilCommitted, nil
}

// LastEvent returns the number of the newest event, which may not be stored yet.
func (c *Core) LastEvent() int64 { return c.commits.lastEvent }
