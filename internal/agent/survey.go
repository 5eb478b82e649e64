package agent

import (
	"context"
	"log/slog"
	"time"

	"dataaccelerator/internal/api"
)

// surveyPeriod is how soon a drive that was pulled, or has worn, is noticed unasked.
const surveyPeriod = time.Minute

// survey reports the inventory at once, after each errand, and now and then.
// Errands run one at a time, and their answers belong to one link.
func (a *Agent) survey(ctx context.Context, errands <-chan api.Errand) {
	answers := map[int]string{}
	for {
		inventory, err := a.machine.Inventory(ctx)
		a.mu.Lock()
		if ctx.Err() == nil {
			if err == nil {
				a.report.Inventory = &inventory
			} else {
				slog.Error("cannot take this host's inventory", "error", err)
			}
			for number, failure := range answers {
				a.report.Errands[number] = failure
			}
			a.news.Set()
		}
		a.mu.Unlock()
		clear(answers)
		select {
		case errand := <-errands:
			answers[errand.Number] = ""
			if err := a.machine.RunErrand(a.life, errand); err != nil {
				answers[errand.Number] = err.Error()
			}
		case <-time.After(surveyPeriod):
		case <-ctx.Done():
			return
		}
	}
}
