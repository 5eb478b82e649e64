package agent

import (
	"context"

	"dataaccelerator/internal/api/protocol"
)

// An uplink is the sending half of a link. The agent's lock guards it.
type uplink struct {
	stream protocol.Stream[protocol.Orders, protocol.Report]
	// ctx ends with the link.
	ctx context.Context
	// metering means that readings are about to be taken.
	metering bool
	// due means that there is news, and sending that a goroutine will see to it.
	due, sending bool
}

// reportSoon has what is unsent go out in one report, after any that is on its way. It needs the lock.
func (a *Agent) reportSoon() {
	link := a.uplink
	if link == nil {
		return
	}
	link.due = true
	if !link.sending {
		link.sending = true
		go a.sendReports(link)
	}
}

// sendReports leaves a link that fails marked as sending, so that nothing more is tried on it.
func (a *Agent) sendReports(link *uplink) {
	for report := a.takeReport(link); report != nil; report = a.takeReport(link) {
		if link.stream.Send(report) != nil {
			return
		}
	}
}

// takeReport returns nil if there is nothing for that link.
func (a *Agent) takeReport(link *uplink) *protocol.Report {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !link.due || link != a.uplink {
		link.sending = false
		return nil
	}
	link.due = false
	report := a.report
	for _, result := range a.unsent {
		report.Results = append(report.Results, *result)
	}
	a.report = protocol.Report{}
	clear(a.unsent)
	return &report
}

// reportResult replaces any unsent result of the same task. It needs the lock.
func (a *Agent) reportResult(r *protocol.Result) {
	a.unsent[r.Task] = r
	a.reportSoon()
}

// addToReport changes the next report, unless the link that the change is meant for has ended.
func (a *Agent) addToReport(link context.Context, add func(*protocol.Report)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if link.Err() == nil {
		add(&a.report)
		a.reportSoon()
	}
}
