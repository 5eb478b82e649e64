// Package agent makes one host match its assignment.
package agent

import (
	"context"
	"sync"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

// A Machine is the host that an agent works on.
type Machine interface {
	// Acknowledge takes a controller's term, and fails if that controller must not be obeyed.
	Acknowledge(term int64) error
	// BootID differs after each start of the kernel.
	BootID() string
	// Configure is called before any task that the settings bear on.
	Configure(context.Context, protocol.Site)
	// Perform does one task, and returns soon after ctx ends.
	Perform(ctx context.Context, t protocol.Task, line stage.Line) model.Outcome
	// Sweep undoes the attachments that the controller gave up on while the host was away, and reports whether there were any.
	Sweep(ctx context.Context, keepTokens map[string]bool) bool
	Inventory(context.Context) (protocol.Inventory, error)
	Measure(context.Context) protocol.Meters
	Answer(context.Context, protocol.HostRequest) (protocol.Answer, error)
}

// An Agent runs the tasks that the controller assigns. It stores none:
// after a restart it is given them again, and each can be repeated.
type Agent struct {
	life    context.Context
	machine Machine
	running sync.WaitGroup
	// bootStored ends once the controller has this boot on record.
	bootStored context.Context
	storeBoot  func()

	mu     sync.Mutex
	lanes  map[model.ID]*lane
	unsent map[protocol.TaskID]*protocol.Result
	// report holds the rest of what is unsent.
	report protocol.Report
	// uplink is that of the newest link.
	uplink *uplink
}

// New returns an agent whose tasks last until life ends, with or without a controller.
func New(life context.Context, machine Machine) *Agent {
	bootStored, storeBoot := context.WithCancel(life)
	return &Agent{
		life: life, machine: machine, bootStored: bootStored, storeBoot: storeBoot,
		lanes: map[model.ID]*lane{}, unsent: map[protocol.TaskID]*protocol.Result{},
	}
}

// Wait returns when life has ended and every task has stopped, or is stuck.
func (a *Agent) Wait() {
	<-a.life.Done()
	stopped := make(chan struct{})
	go func() {
		a.running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(10 * time.Second):
	}
}

// Follow takes orders from the stream until it breaks. Call it again with a new one.
func (a *Agent) Follow(ctx context.Context, stream protocol.Stream[protocol.Orders, protocol.Report]) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a.mu.Lock()
	a.report = protocol.Report{}
	a.uplink = &uplink{stream: stream, ctx: ctx}
	a.meterSoon()
	a.mu.Unlock()
	requests := newResponder(ctx, a)
	go requests.rescanPeriodically()
	for {
		orders, err := stream.Receive()
		if err != nil {
			return err
		}
		if err := a.machine.Acknowledge(orders.Term); err != nil {
			return err
		}
		if orders.Site != nil {
			a.machine.Configure(a.life, *orders.Site)
		}
		a.obey(orders) // first, since the same orders cancel the copies that must not start
		if orders.Boot == a.machine.BootID() {
			a.storeBoot()
		}
		if orders.Whole {
			a.awaitCancelled(ctx)
			if a.machine.Sweep(a.life, attachedTokens(orders)) {
				go requests.rescan()
			}
		}
		for _, request := range orders.Requests {
			requests.accept(request)
		}
	}
}

func attachedTokens(orders *protocol.Orders) map[string]bool {
	tokens := map[string]bool{}
	for _, tasks := range orders.Tasks {
		for _, t := range tasks {
			if t.Mount != nil {
				tokens[t.Mount.Token] = true
			}
			if t.Unmount != nil {
				tokens[t.Unmount.Token] = true
			}
		}
	}
	return tokens
}

func (a *Agent) obey(orders *protocol.Orders) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, tasks := range orders.Tasks {
		a.assign(id, tasks)
	}
	for _, m := range orders.Messages {
		if l := a.lanes[m.Task.Buffer]; l != nil && l.tasks[m.Task] != nil {
			select {
			case l.tasks[m.Task].inbox <- m.PeerMessage:
			default:
			}
		}
	}
	if !orders.Whole {
		return
	}
	for id, l := range a.lanes {
		if _, named := orders.Tasks[id]; !named {
			a.assign(id, nil)
		}
		// The last link may have lost what was sent on it.
		for _, t := range l.tasks {
			if t.result != nil {
				a.reportResult(t.result)
			}
		}
	}
}
