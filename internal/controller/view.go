package controller

import (
	"context"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// makeView counts queued buffers as used, as Slurm does.
func (c *Controller) makeView() api.View {
	view := api.View{MountRoot: c.MountRoot, CentralRoots: c.CentralRoots, Sessions: []api.Session{}}
	used := map[string]buffer.Size{}
	for _, e := range c.inOrder(func(b *buffer.Buffer) bool { return b.Phase != buffer.Released }) {
		b := e.work
		used[b.Pool] = min(used[b.Pool]+b.Capacity, buffer.MaxSize)
		// Slurm would adopt a token that is no job id as a persistent buffer.
		if b.Live() && (b.Persistent || !strings.HasPrefix(b.Name, api.RunPrefix)) {
			view.Sessions = append(view.Sessions, api.Session{
				ID: b.Serial, Token: b.Name, Owner: b.Owner.UID, Created: b.Created.Unix(), Pool: b.Pool, Capacity: b.Capacity,
			})
		}
	}
	for _, p := range c.Pools {
		view.Pools = append(view.Pools, buffer.Pool{
			Name: p.Name, Backend: p.Backend, Grain: p.Grain, Total: p.Capacity, Free: max(p.Capacity-used[p.Name], 0),
		})
	}
	return view
}

func (c *Controller) getView(context.Context, api.Caller, api.Empty) (api.View, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view, nil
}
