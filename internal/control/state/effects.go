package state

import (
	"log/slog"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// Effects are what must be done after an event. The core keeps no part of them that it will change.
type Effects struct {
	// Commit is to be stored, and then answered with Committed. No other comes before that.
	Commit *Commit
	// Orders go to each connected host, after those of earlier events.
	Orders  map[string]*protocol.Orders
	Replies []Reply
	// Routes replaces those of each buffer that it names.
	Routes map[model.ID]Routes
	// Removed lists the hosts whose links must be cut.
	Removed []string
	// Holds lists the buffers to run the site's hold command for. Each is answered with HoldAnnounced.
	Holds []*model.Buffer
	// Placement is set if placement ran.
	Placement *Placement
	// ResultsChanged means that some job's results are now saved or lost.
	ResultsChanged bool
	Logs           []slog.Record
	// Next is when a Tick is due, or zero for never.
	Next time.Time
}

func (c *Core) log(level slog.Level, message string, fields ...any) {
	record := slog.NewRecord(c.now, level, message, 0)
	record.Add(fields...)
	c.effects.Logs = append(c.effects.Logs, record)
}

// ordersTo returns what a connected host is to be sent after this event, for the caller to add to.
func (c *Core) ordersTo(host string) *protocol.Orders {
	if c.effects.Orders == nil {
		c.effects.Orders = map[string]*protocol.Orders{}
	}
	orders := c.effects.Orders[host]
	if orders == nil {
		orders = &protocol.Orders{Tasks: map[model.ID][]protocol.Task{}}
		c.effects.Orders[host] = orders
	}
	return orders
}
