package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

func (c *Controller) show(_ context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	visible := c.sees(caller)
	c.mu.Lock()
	defer c.mu.Unlock()
	e, err := c.find(r.Name, visible)
	if err != nil {
		return api.Status{}, err
	}
	s := c.fullStatus(e)
	s.ServerLinks, s.NodeLink = c.linksOf(s.Servers)
	return s, nil
}

// fullStatus adds the readings, which may not be stored yet.
func (c *Controller) fullStatus(e *entry) api.Status {
	s := c.status(e.saved, e.progress)
	pool, _ := c.pool(e.work.Pool)
	s.Activity, s.Report = e.activity(), new(e.work.Report(pool.offer(), time.Now()))
	return s
}

func (c *Controller) describe(_ context.Context, caller api.Caller, r api.Job) (api.Status, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, err := c.job(caller, r.Token)
	if err != nil {
		return api.Status{}, err
	}
	if e.saved == nil {
		return api.Status{}, api.NotFound("job %s is not on record yet", r.Token)
	}
	return c.status(e.saved, e.progress), nil
}

func (c *Controller) list(_ context.Context, caller api.Caller, r api.ListRequest) (api.ListResponse, error) {
	visible := c.sees(caller)
	c.mu.Lock()
	entries := slices.Collect(maps.Values(c.active))
	if r.All {
		entries = append(entries, c.history...)
	}
	var records []*model.Buffer
	activities := map[model.ID]api.Activity{}
	for _, e := range entries {
		if e.saved != nil && visible(e.saved) {
			records, activities[e.saved.ID] = append(records, e.saved), e.activity()
		}
	}
	c.mu.Unlock()

	slices.SortFunc(records, func(a, b *model.Buffer) int { return cmp.Compare(a.Serial, b.Serial) })
	response := api.ListResponse{Buffers: []api.Status{}}
	for _, b := range records {
		s := c.status(b, nil)
		s.Request, s.Steps, s.Moves, s.Conflicts, s.Activity = model.Request{}, nil, nil, nil, activities[b.ID]
		response.Buffers = append(response.Buffers, s)
	}
	return response, nil
}

// status describes a stored record, with the progress of its running copies.
func (c *Controller) status(b *model.Buffer, progress map[api.TaskID]*model.Transfer) api.Status {
	s := api.Status{
		Name: b.Name, UniqueName: b.UniqueName(), Persistent: b.Persistent, Owner: b.Owner, Pool: b.Pool,
		Capacity: b.Capacity, Phase: b.Phase, Reason: b.Reason, PossibleLoss: b.Loss(), Created: b.Created, HeldUntil: b.HeldUntil,
		Released: b.Released, Dropped: b.Dropped, Servers: b.Volume.Hosts(), Nodes: b.Want.Nodes,
		Request: b.Request, Steps: b.Steps, Expires: b.Expires, Shares: b.Shares, Drives: b.Volume.Drives(),
		Serial: b.Serial, JobName: b.JobName, ErrorFile: b.ErrorFile, Conflicts: b.Conflicts, ConflictCount: b.ConflictCount,
	}
	if b.Live() {
		s.Environment = model.Environment(c.Site.MountRoot, b.Name, b.Request)
	}
	if job := b.Request.Job; job != nil {
		for _, key := range slices.Sorted(maps.Keys(job.Hints)) {
			pool, _ := c.pool(b.Pool)
			if used := (key == model.StrategyHint || key == model.ServersHint) && pool.onDrives() || key == model.InodesHint && pool.Cost.InodeBytes > 0; !used {
				s.UnusedHints = append(s.UnusedHints, key+"="+job.Hints[key])
			}
		}
	}
	s.NodeDevices, s.Moves = b.NodeDevices, slices.Clone(b.Moves)
	for task, transfer := range progress {
		switch step := b.Steps[task.Action]; {
		case transfer == nil:
		case task.Action == model.RunServices:
			s.Services = transfer.Notes
		case task.Action == model.RunMove:
			if i := slices.Index(s.Moves, b.FindMove(task.Attempt)); i >= 0 {
				s.Moves[i] = new(*s.Moves[i])
				s.Moves[i].Transfer = transfer
			}
		case step != nil && !step.Over():
			s.Steps = maps.Clone(b.Steps)
			s.Steps[task.Action] = new(*step)
			s.Steps[task.Action].Transfer = transfer
		}
	}
	return s
}
