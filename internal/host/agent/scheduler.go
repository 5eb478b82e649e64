package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/scheduler"
	"dataaccelerator/internal/scheduler/all"
)

// askScheduler passes a request to the scheduler that it names.
func askScheduler(ctx context.Context, r protocol.SchedulerRequest) (json.RawMessage, error) {
	responder, found := all.Schedulers.Named(r.Name).(scheduler.Responder)
	if !found {
		return nil, fmt.Errorf("its dacd cannot answer for the scheduler %q; install the same dacd as the controller's", r.Name)
	}
	return responder.Respond(ctx, r.Body)
}
