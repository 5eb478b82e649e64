package model

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Action is one kind of work that hosts do for a buffer. Each can be
// repeated, or killed at any point.
type Action string

// The actions.
const (
	Create   Action = "create"
	Grow     Action = "grow"
	StageIn  Action = "stage_in"
	Attach   Action = "attach"
	Detach   Action = "detach"
	Await    Action = "await" // looks again for the processes that a detach left behind
	StageOut Action = "stage_out"
	Rescue   Action = "rescue"
	Unswap   Action = "unswap" // detaches again the nodes that could not turn their swap off
	Erase    Action = "erase"
	// These run beside the steps.
	RunMove     Action = "move"
	RunServices Action = "tend"   // runs the Services
	Notify      Action = "notify" // appends a Notice
)

// A Step is one attempt at an action, on some hosts at once.
type Step struct {
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Pending lists the hosts that have not answered.
	Pending []string `json:"pending,omitempty"`
	// Errors holds what each host that failed said.
	Errors map[string]string `json:"errors,omitempty"`
	// Interrupted means that the step was stopped before every host answered.
	Interrupted bool `json:"interrupted,omitempty"`
	// Undoes marks a stage-out that saves nothing, and only undoes a cache's unfinished write-backs before the erase.
	Undoes bool `json:"undoes,omitempty"`
	// Overdue means that an erase has passed its limit, and goes on.
	Overdue bool `json:"overdue,omitempty"`
	// Lingering lists the nodes that the job's processes did not leave in time.
	Lingering []string `json:"lingering,omitempty"`
	// Processes holds some of their ids, for the first few of those nodes.
	Processes map[string][]int `json:"processes,omitempty"`
	// Outage means that a host or central storage was not there, so the files are not to blame.
	Outage   bool      `json:"outage,omitempty"`
	Transfer *Transfer `json:"transfer,omitempty"`
}

// Over reports whether s has ended. A nil Step has not.
func (s *Step) Over() bool { return s != nil && !s.Ended.IsZero() }

// Succeeded reports whether every host did its part.
func (s *Step) Succeeded() bool { return s.Over() && !s.Interrupted && len(s.Errors) == 0 }

// hostsShown is how many hosts a message gives details of.
const hostsShown = 3

// Lingerers names the nodes that the job's processes did not leave, as in "c1 (pid 4711, 4712), c2".
func (s *Step) Lingerers() string {
	nodes := slices.Clone(s.Lingering)
	for i, node := range nodes {
		if pids := s.Processes[node]; len(pids) > 0 {
			nodes[i] += " (pid " + strings.ReplaceAll(strings.Trim(fmt.Sprint(pids), "[]"), " ", ", ") + ")"
		}
	}
	return strings.Join(nodes, ", ")
}

// Failure explains a step that did not succeed, naming the first few hosts.
func (s *Step) Failure() string {
	var parts []string
	for host, text := range s.Errors {
		parts = append(parts, fmt.Sprintf("on %s: %s", host, text))
	}
	slices.Sort(parts)
	if more := len(parts) - hostsShown; more > 0 {
		parts = append(parts[:hostsShown], fmt.Sprintf("and on %d more hosts", more))
	}
	if s.Interrupted {
		parts = append(parts, "stopped by teardown")
	}
	return strings.Join(parts, "; ")
}

// An Outcome is one host's answer to its part of a step.
type Outcome struct {
	Error     string `json:"error,omitempty"`
	Lingering bool   `json:"lingering,omitempty"`
	// Processes holds the ids of some of those that linger.
	Processes []int `json:"processes,omitempty"`
	// Unflushed means that a node's last writes are not known to have reached the servers.
	Unflushed bool `json:"unflushed,omitempty"`
	// Swapping means that a node may still have its swap on.
	Swapping bool      `json:"swapping,omitempty"`
	Outage   bool      `json:"outage,omitempty"`
	Transfer *Transfer `json:"transfer,omitempty"`
	// Reading is taken at the ends of a life, which those that come by the clock would miss.
	Reading *Reading `json:"reading,omitempty"`
	// Faults says what is wrong with each drive that is to blame.
	Faults map[DriveID]string `json:"faults,omitempty"`
}

// Record takes a host's answer. It ignores one that is late or repeated, and
// reports whether anything changed.
func (b *Buffer) Record(action Action, attempt int, host string, o Outcome, now time.Time) bool {
	s := b.Steps[action]
	if s == nil || s.Attempt != attempt || !slices.Contains(s.Pending, host) {
		return false
	}
	s.Pending = slices.DeleteFunc(s.Pending, func(h string) bool { return h == host })
	switch {
	case s.Undoes:
		b.noteConflicts(o.Transfer, now)
		s.Interrupted, o.Transfer = true, nil // so that nobody takes the results for saved
	case action == StageOut && !b.Saves() && o.Error != "": // it only looked for leftovers
		o.Error, o.Transfer = "", &Transfer{Leftovers: Leftovers{Partial: true}}
	case action == StageOut && !b.Saves():
	case action == StageOut || action == Rescue:
		o = b.judge(o)
		b.noteConflicts(o.Transfer, now)
	case action == Notify:
		b.recordNotice(o.Error == "")
	}
	if o.Error != "" {
		if s.Errors == nil {
			s.Errors = map[string]string{}
		}
		s.Errors[host] = o.Error
		if action != Notify { // another host may yet deliver it
			b.noteError(action, host, o.Error)
		}
	}
	if o.Lingering {
		s.Lingering = append(s.Lingering, host)
		if len(o.Processes) > 0 && len(s.Processes) < hostsShown {
			if s.Processes == nil {
				s.Processes = map[string][]int{}
			}
			s.Processes[host] = o.Processes
		}
	}
	if action == Detach || action == Unswap {
		b.Swapping = slices.DeleteFunc(b.Swapping, func(h string) bool { return h == host })
		if o.Swapping {
			b.Swapping = append(b.Swapping, host)
		}
	}
	if o.Unflushed && b.PossibleLoss == "" {
		b.PossibleLoss = "the servers did not confirm the last writes of " + host
		b.distrustCopies(now)
	}
	if o.Transfer != nil {
		s.Transfer = o.Transfer
	}
	s.Outage = s.Outage || o.Outage
	if action == Create && len(o.Faults) > 0 && !b.Service && !b.Restored {
		s.Pending, b.Replacing = nil, true // the other servers would wait for this one
		b.erase(now)
	}
	if len(s.Pending) == 0 {
		s.Ended = now
	}
	if s.Succeeded() && (action == Create || action == Grow) {
		b.Volume.Made = len(b.Volume.Slices)
	}
	return true
}

// begin starts a new attempt. With no hosts it has succeeded already.
func (b *Buffer) begin(action Action, phase Phase, hosts []string, now time.Time) {
	s := &Step{Attempt: 1, Started: now, Pending: slices.Clone(hosts)}
	if action == Erase && b.Replacing {
		phase = Creating // its callers go on waiting
	}
	if last := b.Steps[action]; last != nil {
		s.Attempt, s.Undoes = last.Attempt+1, last.Undoes
	}
	if len(hosts) == 0 {
		s.Ended = now
	}
	if b.Steps == nil {
		b.Steps = map[Action]*Step{}
	}
	b.Steps[action], b.Phase = s, phase
}

func (s *Step) interrupt(now time.Time) {
	if s != nil && !s.Over() {
		s.Pending, s.Interrupted, s.Ended = nil, true, now
	}
}
