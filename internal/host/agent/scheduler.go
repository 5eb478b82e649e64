package agent

import (
	"context"
	"fmt"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/scheduler"
	"dataaccelerator/internal/scheduler/all"
)

// askScheduler passes a request to the scheduler that it names.
func (*Host) askScheduler(ctx context.Context, r protocol.SchedulerRequest) (protocol.SchedulerAnswer, error) {
	responder, found := all.Schedulers.Named(r.Name).(scheduler.Responder)
	if !found {
		return protocol.SchedulerAnswer{}, fmt.Errorf("its dacd cannot answer for the scheduler %q; install the controller's version of dacd", r.Name)
	}
	body, err := responder.Respond(ctx, r.Body)
	return protocol.SchedulerAnswer{Body: body}, err
}
