package agent

import (
	"context"
	"log/slog"
	"sync"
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
	inventoryTurn sync.Mutex
	// turns orders the other requests of each kind, which bounds the programs that they start. Only accept uses the map.
	turns map[string]*sync.Mutex
}

// accept starts a request, and returns at once: a sick drive must not hold up orders, nor requests of other kinds.
func (r *responder) accept(request protocol.HostRequest) {
	turn := &r.inventoryTurn
	if !request.Inventory {
		if r.turns[request.Kind] == nil {
			r.turns[request.Kind] = new(sync.Mutex)
		}
		turn = r.turns[request.Kind]
	}
	go func() {
		turn.Lock()
		defer turn.Unlock()
		if r.link.Err() == nil {
			r.answer(request)
		}
	}()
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
		r.addToReport(r.link, func(report *protocol.Report) { report.Inventory = &inventory })
	} else if r.link.Err() == nil {
		slog.Error("cannot take this host's inventory", "error", err)
	}
}

// rescan reports the inventory unasked.
func (r *responder) rescan() {
	r.inventoryTurn.Lock()
	defer r.inventoryTurn.Unlock()
	r.reportInventory()
}
