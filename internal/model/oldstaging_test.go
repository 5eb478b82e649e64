package model

// staging is what the tests of erasing and of losses still read of an order.
type staging struct {
	Undo, Out    bool
	Services     Services
	Stages       []Stage
	PossibleLoss string
}

func (b *Buffer) Staging(Action, int) staging {
	return staging{Undo: b.Undoing(), Out: !b.Undoing(), Services: b.Services(), Stages: b.StagesOut(), PossibleLoss: b.Incomplete()}
}
