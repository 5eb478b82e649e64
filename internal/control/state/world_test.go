package state_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// A world is all that surrounds a core: a store, hosts, callers and a clock. Scripts and generated
// tests drive it with the same commands, and it checks the invariants after every event.
type world struct {
	t        failer
	settings state.Settings
	now      time.Time

	core *state.Core
	// twin, if wanted, is given the same events as core, and must have the same effects.
	twin     *state.Core
	withTwin bool
	// draws counts the random texts that core and twin have asked for.
	draws [2]int
	// next is the core's latest deadline.
	next time.Time
	// routes are those that the core has published.
	routes map[model.ID]state.Routes

	store    *memoryStore
	hosts    map[string]*host
	calls    map[state.CallID]*call
	lastCall state.CallID
	// holds are the records for which the site's hold command has yet to end. It does not end while holdCommandHangs.
	holds            []*model.Buffer
	holdCommandHangs bool

	datasets datasets
	facts    facts
	output   transcript
}

// A failer is the test, or the generated run, that a world belongs to.
type failer interface {
	Fatalf(format string, args ...any)
}

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func newWorld(t failer) *world {
	return &world{
		t: t, settings: defaultSettings(), now: epoch, store: newMemoryStore(),
		hosts: map[string]*host{}, calls: map[state.CallID]*call{}, datasets: newDatasets(), facts: newFacts(), output: newTranscript(),
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

// startCore starts a controller on what the store holds.
func (w *world) startCore() {
	open := func(draws *int) *state.Core {
		settings := w.settings
		settings.RandomText = func() string {
			*draws++
			return fmt.Sprintf("ID%010dAAAAAAAAAAAAAA", *draws)
		}
		core, err := state.New(settings, w.store.load(), w.now)
		w.must(err)
		return core
	}
	w.core = open(&w.draws[0])
	w.routes = map[model.ID]state.Routes{}
	if w.withTwin {
		w.twin = open(&w.draws[1])
	}
	w.handle(state.Tick{})
}

// restart replaces the controller. Hosts that were connected come back, and callers repeat their calls, as the real ones do.
func (w *world) restart(downtime time.Duration) {
	w.store.writing, w.holds = nil, nil
	w.now = w.now.Add(downtime)
	linked := slices.DeleteFunc(w.allHosts(), func(h *host) bool { return !h.connected })
	for _, h := range linked {
		h.connected = false
	}
	w.startCore()
	for _, h := range linked {
		w.connect(h)
	}
	interrupted := w.calls
	w.calls = map[state.CallID]*call{}
	for _, id := range slices.Sorted(maps.Keys(interrupted)) {
		w.send(interrupted[id])
	}
}

// handle gives the core one event, and carries out its effects.
func (w *world) handle(event state.Event) state.Effects {
	twinsEvent := copyEvent(event)
	effects := w.core.Handle(w.now, event)
	w.checkEffects(event, effects)
	if w.twin != nil {
		w.checkTwin(event, effects, w.twin.Handle(w.now, twinsEvent))
	}
	w.next = effects.Next
	if effects.Commit != nil {
		w.store.writing = effects.Commit
	}
	w.notePlacement(effects.Placement)
	w.noteLogs(effects.Logs)
	for _, name := range effects.Removed {
		w.hosts[name].connected = false
	}
	for _, name := range slices.Sorted(maps.Keys(effects.Orders)) {
		w.deliver(w.hosts[name], effects.Orders[name])
	}
	for _, reply := range effects.Replies {
		w.takeReply(reply)
	}
	w.holds = append(w.holds, effects.Holds...)
	w.checkAssignments()
	w.takeRoutes(effects.Routes)
	return effects
}

// copyEvent is needed because a core keeps and changes the parts of some events.
func copyEvent(event state.Event) state.Event {
	switch e := event.(type) {
	case state.Reported:
		e.Report = model.Clone(e.Report)
		return e
	case state.Call:
		if claim, ok := e.Request.(state.Recover); ok {
			e.Request = *model.Clone(&claim)
		}
		return e
	}
	return event
}

// step does one piece of the work that is waiting outside the core, and reports whether there was any.
func (w *world) step() bool {
	return w.finishCommit() || slices.ContainsFunc(w.allHosts(), w.work) || w.finishHoldCommand()
}

// settle lets the store and the hosts work until nothing is left that takes no time.
func (w *world) settle() {
	const limit = 10_000
	for steps := 0; w.step(); steps++ {
		if steps == limit {
			w.t.Fatalf("the core is still busy after %d steps in which no time has passed", limit)
		}
	}
}

func (w *world) finishHoldCommand() bool {
	if len(w.holds) == 0 || w.holdCommandHangs {
		return false
	}
	b := w.holds[0]
	w.holds = w.holds[1:]
	w.noteHoldCommand(b)
	w.handle(state.HoldAnnounced{Buffer: b})
	return true
}

// wait lets time pass, with a Tick at each deadline. It stops early after maxTicks of them.
func (w *world) wait(length time.Duration, maxTicks int) {
	began, end := w.now, w.now.Add(length)
	for ticks := 0; !w.next.IsZero() && !w.next.After(end); ticks++ {
		if ticks == maxTicks {
			return
		}
		w.now = w.next
		w.output.heading = "after " + shortDuration(w.now.Sub(began)) + ":"
		w.handle(state.Tick{})
		w.settle()
	}
	w.output.heading = ""
	w.now = end
}
