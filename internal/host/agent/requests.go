package agent

import (
	"context"
	"log/slog"
	"time"

	"dataaccelerator/internal/api/protocol"
)

// inventoryPeriod is how soon a drive that was pulled, or has worn, is noticed unasked.
const inventoryPeriod = time.Minute

// A responder does the requests of one link, and reports the inventory on it.
type responder struct {
	*Agent
	link context.Context
	// inventoryTurn orders the inventories, and the requests that change or need one, so that an older never replaces a newer.
	inventoryTurn turn
	// turns orders the other requests of each kind, which bounds the programs that they start. Only accept uses the map.
	turns map[string]turn
}

func newResponder(link context.Context, a *Agent) *responder {
	return &responder{Agent: a, link: link, inventoryTurn: newTurn(), turns: map[string]turn{}}
}

// A turn is held by one piece of work at a time.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

// inTurn drops work whose link ends while it waits.
func (r *responder) inTurn(t turn, work func()) {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
	case <-r.link.Done():
	}
	if r.link.Err() == nil {
		work()
	}
}

// accept starts a request, and returns at once: a sick drive must not hold up orders, nor requests of other kinds.
func (r *responder) accept(request protocol.HostRequest) {
	t := r.inventoryTurn
	if !request.Inventory {
		if r.turns[request.Kind] == nil {
			r.turns[request.Kind] = newTurn()
		}
		t = r.turns[request.Kind]
	}
	go r.inTurn(t, func() { r.answer(request) })
}

func (r *responder) answer(request protocol.HostRequest) {
	answer, err := r.machine.Answer(r.life, request) // a label must not be left half written when the link breaks
	if err != nil {
		answer.Error = err.Error()
	}
	if request.Inventory {
		r.reportInventory()
	}
	r.addToReport(r.link, func(report *protocol.Report) {
		if report.Answers == nil {
			report.Answers = map[int]protocol.Answer{}
		}
		report.Answers[request.Number] = answer
	})
}

// reportInventory needs the inventory's turn.
func (r *responder) reportInventory() {
	inventory, err := r.machine.Inventory(r.link)
	if err == nil {
		r.addToReport(r.link, func(report *protocol.Report) {
			report.Inventory = &inventory
			r.meterSoon() // a rail may have come back
		})
	} else if r.link.Err() == nil {
		slog.Error("cannot take this host's inventory", "error", err)
	}
}

// rescan reports the inventory unasked.
func (r *responder) rescan() { r.inTurn(r.inventoryTurn, r.reportInventory) }

// rescanPeriodically starts at once, and goes on as long as the link.
func (r *responder) rescanPeriodically() {
	if r.link.Err() == nil {
		r.rescan()
		time.AfterFunc(inventoryPeriod, r.rescanPeriodically)
	}
}
