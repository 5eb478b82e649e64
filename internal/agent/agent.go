// Package agent makes one host match its assignment.
package agent

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/stage"
	"dataaccelerator/internal/wake"
)

// A Machine is the host that an agent works on.
type Machine interface {
	// Acknowledge refuses the term of a controller that must not be obeyed.
	Acknowledge(term int64) error
	// Configure is called before any task that the settings bear on.
	Configure(context.Context, api.Site)
	// Perform does one task, and returns soon after ctx ends.
	Perform(ctx context.Context, t api.Task, line stage.Line) buffer.Outcome
	// Sweep undoes the attachments that the controller gave up on while the host was away, and reports whether there were any.
	Sweep(ctx context.Context, keepTokens map[string]bool) bool
	Inventory(context.Context) (api.Inventory, error)
	Measure(context.Context) api.Meters
	RunErrand(context.Context, api.Errand) (api.Answer, error)
}

// An Agent runs the tasks that the controller assigns. It stores none:
// after a restart it is given them again, and each can be repeated.
type Agent struct {
	life    context.Context
	machine Machine
	running sync.WaitGroup
	news    wake.Signal

	mu     sync.Mutex
	lanes  map[buffer.ID]*lane
	unsent map[api.TaskID]api.Result
	// report holds the rest of what is unsent.
	report api.Report
}

// A lane runs one buffer's tasks one after another, so that an erase never
// overtakes the work that it cancelled.
type lane struct {
	tasks map[api.TaskID]*task
	// last is closed when every task so far has returned, and lastServing when
	// those that run servers have. They do not wait for a copy, which may take hours.
	// lastStep leaves out the copies that run beside a job, for which its nodes do not wait.
	last, lastServing, lastStep chan struct{}
}

type task struct {
	cancel context.CancelFunc
	result *api.Result
	inbox  chan buffer.Letter
}

// New returns an agent whose tasks last until life ends, with or without a controller.
func New(life context.Context, machine Machine) *Agent {
	return &Agent{
		life: life, machine: machine, news: wake.New(),
		lanes: map[buffer.ID]*lane{}, unsent: map[api.TaskID]api.Result{},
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
func (a *Agent) Follow(ctx context.Context, stream api.Stream[api.Orders, api.Report]) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a.mu.Lock()
	a.report = api.Report{Errands: map[int]api.Answer{}}
	a.mu.Unlock()
	errands := make(chan api.Errand)
	go a.survey(ctx, errands)
	go a.meter(ctx)
	go func() {
		for a.news.Wait(ctx) {
			if stream.Send(a.takeReport()) != nil {
				return
			}
		}
	}()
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
		if a.obey(orders); orders.Whole {
			a.awaitCancelled(ctx)
			if a.machine.Sweep(a.life, attachedTokens(orders)) {
				orders.Errands = append(orders.Errands, api.Errand{}) // for a new inventory
			}
		}
		for _, errand := range orders.Errands {
			go func() { // a sick drive must not hold up other orders
				select {
				case errands <- errand:
				case <-ctx.Done():
				}
			}()
		}
	}
}

// awaitCancelled gives the work that is no longer assigned a while to stop.
func (a *Agent) awaitCancelled(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, awaitLimit)
	defer cancel()
	var stopping []chan struct{}
	a.mu.Lock()
	for _, l := range a.lanes {
		if len(l.tasks) == 0 {
			stopping = append(stopping, l.last)
		}
	}
	a.mu.Unlock()
	for _, stopped := range stopping {
		select {
		case <-stopped:
		case <-ctx.Done():
		}
	}
}

func attachedTokens(orders *api.Orders) map[string]bool {
	tokens := map[string]bool{}
	for _, tasks := range orders.Tasks {
		for _, t := range tasks {
			if t.Action == buffer.Attach || t.Action == buffer.Detach || t.Action == buffer.Unswap {
				tokens[t.Token] = true
			}
		}
	}
	return tokens
}

func (a *Agent) takeReport() *api.Report {
	a.mu.Lock()
	defer a.mu.Unlock()
	report := a.report
	report.Results = slices.Collect(maps.Values(a.unsent))
	a.report = api.Report{Errands: map[int]api.Answer{}}
	clear(a.unsent)
	return &report
}

func (a *Agent) obey(orders *api.Orders) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, tasks := range orders.Tasks {
		a.assign(id, tasks)
	}
	for _, m := range orders.Mail {
		if l := a.lanes[m.Task.Buffer]; l != nil && l.tasks[m.Task] != nil {
			select {
			case l.tasks[m.Task].inbox <- m.Letter:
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
				a.post(*t.result)
			}
		}
	}
}

func (a *Agent) assign(id buffer.ID, tasks []api.Task) {
	l := a.lanes[id]
	if l == nil {
		l = &lane{tasks: map[api.TaskID]*task{}, last: make(chan struct{})}
		close(l.last)
		l.lastServing, l.lastStep = l.last, l.last
		a.lanes[id] = l
	}
	for taskID, t := range l.tasks {
		if !slices.ContainsFunc(tasks, func(wanted api.Task) bool { return wanted.TaskID == taskID }) {
			t.cancel()
			delete(l.tasks, taskID)
			delete(a.unsent, taskID)
		}
	}
	for _, t := range tasks {
		if l.tasks[t.TaskID] == nil {
			a.start(l, t)
		}
	}
	a.retire(id)
}

// retire forgets a lane that has nothing assigned and nothing still stopping.
func (a *Agent) retire(id buffer.ID) {
	if l := a.lanes[id]; l != nil && len(l.tasks) == 0 {
		select {
		case <-l.last:
			delete(a.lanes, id)
		default:
		}
	}
}

func (a *Agent) start(l *lane, t api.Task) {
	ctx, cancel := context.WithCancel(a.life)
	state := &task{cancel: cancel}
	action, _ := api.Helped(t.Action)
	if action.Copies() {
		state.inbox = make(chan buffer.Letter, inboxLetters)
	}
	l.tasks[t.TaskID] = state
	earlier, earlierSteps, turn := l.last, l.lastStep, l.last
	returned, stepsReturned, allReturned := make(chan struct{}), make(chan struct{}), make(chan struct{})
	l.last, l.lastStep = allReturned, stepsReturned
	switch action {
	case buffer.Create, buffer.Grow, api.Serve:
		turn, l.lastServing = l.lastServing, returned
	case buffer.MoveOne, buffer.Tend:
		turn, l.lastStep = l.lastServing, earlierSteps
	case buffer.Attach, buffer.Detach, buffer.Await, buffer.Unswap:
		turn = earlierSteps
	default:
	}
	a.running.Go(func() {
		<-turn
		if ctx.Err() == nil {
			a.run(ctx, t, state)
		}
		close(returned)
		<-earlierSteps
		close(stepsReturned)
		<-earlier
		a.mu.Lock()
		defer a.mu.Unlock()
		close(allReturned)
		a.retire(t.Buffer)
	})
}

func (a *Agent) run(ctx context.Context, t api.Task, state *task) {
	outcome := a.machine.Perform(ctx, t, a.lineFor(ctx, t.TaskID, state))
	a.mu.Lock()
	defer a.mu.Unlock()
	// A task that the daemon's exit cut short has not failed: it runs again.
	if ctx.Err() != nil {
		return
	}
	state.result = &api.Result{Task: t.TaskID, Done: true, Outcome: outcome}
	a.post(*state.result)
	if _, helps := api.Helped(t.Action); (helps || t.Action == api.Serve || t.Action == buffer.Tend) && outcome.Error != "" {
		// No step waits for this order, so nobody else would repeat it.
		time.AfterFunc(servePause, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			if ctx.Err() == nil {
				state.cancel()
				a.start(a.lanes[t.Buffer], t)
			}
		})
	}
}

// inboxLetters is far more than a copy's hosts send while one of them is busy.
const inboxLetters = 1024

func (a *Agent) lineFor(ctx context.Context, id api.TaskID, state *task) stage.Line {
	whileRunning := func(do func()) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if ctx.Err() == nil && state.result == nil {
			do()
			a.news.Set()
		}
	}
	return stage.Line{
		Inbox: state.inbox,
		Progress: func(progress buffer.Transfer) {
			whileRunning(func() { a.post(api.Result{Task: id, Outcome: buffer.Outcome{Transfer: &progress}}) })
		},
		Send: func(letter buffer.Letter) {
			whileRunning(func() {
				if len(a.report.Mail) < api.MaxMail {
					a.report.Mail = append(a.report.Mail, api.Mail{Task: id, Letter: letter})
				}
			})
		},
	}
}

// servePause separates attempts to bring a volume's servers back, as when its drive appears late.
const servePause = 5 * time.Second

func (a *Agent) post(r api.Result) {
	a.unsent[r.Task] = r
	a.news.Set()
}
