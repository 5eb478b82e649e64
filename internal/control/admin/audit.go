package admin

import (
	"context"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

func (a Admin) listEvents(ctx context.Context, caller api.Caller, r api.AuditRequest) (api.AuditResponse, error) {
	const page = 1000
	response := api.AuditResponse{Events: []*model.Event{}}
	if r.Count < 1 {
		return response, api.Invalid("%d is no number of events; give 1 or more", r.Count)
	}
	newest := server.Read(a.Controller, (*state.Core).LastEvent)
	if err := a.change(ctx, caller, state.Sync{}); err != nil {
		return response, err
	}
	for last := newest; last > max(newest-store.AuditLength, 0) && len(response.Events) < r.Count; last -= page {
		events, err := a.Store.Events(ctx, max(last-page+1, 1), last)
		if err != nil {
			return response, api.Unavailable("%w", err)
		}
		for _, e := range slices.Backward(events) {
			name, _, _ := strings.Cut(e.Object, "@")
			chosen := r.Object == "" || r.Object == name || r.Object == e.Object
			if chosen && len(response.Events) < r.Count {
				response.Events = append(response.Events, e)
			}
		}
	}
	slices.Reverse(response.Events)
	return response, nil
}
