package agent

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"dataaccelerator/internal/api/protocol"
)

// surveyPeriod is how soon a drive that was pulled, or has worn, is noticed unasked.
const surveyPeriod = time.Minute

// survey reports the inventory at once, after each errand, and now and then.
// Requests run one at a time, and their answers belong to one link.
func (a *Agent) survey(ctx context.Context, errands <-chan protocol.HostRequest) {
	answers := map[int]protocol.Answer{}
	for {
		inventory, err := a.machine.Inventory(ctx)
		a.mu.Lock()
		if ctx.Err() == nil {
			if err == nil {
				a.report.Inventory = &inventory
			} else {
				slog.Error("cannot take this host's inventory", "error", err)
			}
			maps.Copy(a.report.Requests, answers)
			a.news.Set()
		}
		a.mu.Unlock()
		clear(answers)
		select {
		case errand := <-errands:
			answer, err := a.machine.Answer(a.life, errand)
			answer.Clock = time.Now()
			if err != nil {
				answer.Error = err.Error()
			}
			answers[errand.Number] = answer
		case <-time.After(surveyPeriod):
		case <-ctx.Done():
			return
		}
	}
}
