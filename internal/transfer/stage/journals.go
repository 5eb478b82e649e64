package stage

import (
	"context"
	"errors"
	"os"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/journal"
)

// closingLimit is how long a follower that is told to stop may go on. It is within termGrace.
const closingLimit = 2 * time.Second

func (t *task) journal(j model.Journal, source, destination string) service {
	remarks := t.newRemarks()
	follower := &journal.Follower{
		Source: source, Destination: destination, Job: t.jobID(), View: t.view(), SpareAfter: t.SpareAfter,
		Moved: func(bytes int64) { t.count(0, model.Size(bytes)) }, Warn: remarks.warn, Conflict: remarks.conflict,
	}
	return service{
		begin: func(context.Context) error {
			return errors.Join(os.MkdirAll(source, 0o777), os.MkdirAll(destination, 0o777))
		},
		run: func(ctx context.Context) error {
			// Half of the interval is left for the pass itself.
			err := t.every(ctx, j.Line, j.Interval/2, func(ctx context.Context) (string, error) {
				return "the journals are saved up to " + time.Now().Format(time.DateTime), follower.Pass(ctx)
			})
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingLimit)
			defer cancel()
			return errors.Join(err, follower.Close(closing))
		},
		finish: follower.Finish,
	}
}
