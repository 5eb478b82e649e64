package state

// ForcePlacement is an event that runs placement although nothing has asked for it.
type ForcePlacement struct{}

func (ForcePlacement) apply(c *Core) { c.roomChanged() }

// ForceReview is an event that looks at every buffer's deadlines although no timer has fired.
type ForceReview struct{}

func (ForceReview) apply(c *Core) { c.review() }
