package stage

import (
	"context"
	"errors"
	"os"
	"time"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/journal"
)

func (t *task) journal(j buffer.Journal, source, destination string) service {
	follower := &journal.Follower{
		Source: source, Destination: destination, SpareAfter: t.SpareAfter, Moved: func(bytes int64) { t.count(0, buffer.Size(bytes)) },
	}
	return service{
		begin: func(context.Context) error {
			return errors.Join(os.MkdirAll(source, 0o777), os.MkdirAll(destination, 0o777))
		},
		run: func(ctx context.Context) error {
			// Half of the interval is left for the pass itself.
			return t.every(ctx, j.Line, j.Interval/2, func(ctx context.Context) (string, error) {
				return "the journals are saved up to " + time.Now().Format(time.DateTime), follower.Pass(ctx)
			})
		},
		finish: follower.Pass,
	}
}
