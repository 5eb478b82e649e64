package controller

import (
	"context"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

func (c *Controller) accept(ctx context.Context, caller api.Caller, r api.Named) (api.Status, error) {
	return c.serve(ctx, request{
		want: func() (*entry, error) {
			e, err := c.findOwn(caller, r.Name)
			if err == nil {
				c.edit(e, func(b *buffer.Buffer) { b.PossibleLoss = "" })
			}
			return e, err
		},
		settled: func(*buffer.Buffer) bool { return true },
	})
}
