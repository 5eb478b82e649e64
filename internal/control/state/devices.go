package state

import (
	"slices"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// hasFabrics reports whether a pool's slices can reach any node over NVMe/TCP.
func (c *Core) hasFabrics(p Pool) bool {
	for _, h := range c.hosts {
		if !h.Fabrics && (h.Is(model.StorageRole) || h.Is(model.ComputeRole)) {
			return false
		}
	}
	return p.OnDrives() && c.Site.FirstPort > 0
}

func (c *Core) swapsByLoop(p Pool) bool { return c.LoopSwap && !p.CrashesSwap }

func (c *Core) features(p Pool) []model.Feature {
	if slices.Contains(p.Features, model.BlockFeature) && (c.swapsByLoop(p) || c.hasFabrics(p)) {
		return append(slices.Clip(p.Features), model.SwapFeature)
	}
	return p.Features
}

// reserveNodeDevices decides where a job's swap and block devices will lie, and what that takes of the pool.
func (c *Core) reserveNodeDevices(b *model.Buffer, nodes int) (err error) {
	b.NodeDevices, err = directive.NodeDevices(b.Request, nodes)
	if err != nil {
		return api.Invalid("line %d: %w", b.Request.Job.Line, err)
	} else if b.NodeDevices.Count == 0 {
		return nil
	}
	pool, _ := c.FindPool(b.Pool)
	size, perSlice := b.NodeDevices.SliceSize(pool.Grain)
	onSlices := b.NodeDevices
	onSlices.PerSlice = perSlice
	// Slices hold whole grains, so the two parts together may come to more than was asked for.
	files := max(b.Capacity-b.NodeDevices.Size()*model.Size(nodes), 1).RoundUp(pool.Grain)
	total := files + size*model.Size(onSlices.Slices())
	if _, err := c.emptyDrives(pool).PlaceUnsplit(onSlices.Slices(), size); err == nil && c.hasFabrics(pool) && !b.Request.Job.WholeDrives() {
		if sized := *b; c.size(&sized, pool.Name, total) == nil {
			b.NodeDevices, b.Capacity = onSlices, total
			return nil
		}
	}
	if b.NodeDevices.Swap > 0 && !c.swapsByLoop(pool) {
		return api.Invalid("line %d: pool %s cannot give %d nodes %s each on slices of their own drives; ask for less, and not for whole drives",
			b.Request.Swap.Line, pool.Name, nodes, b.NodeDevices.Size())
	}
	return nil
}
