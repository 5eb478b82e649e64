package stage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/cache"
)

func (t *task) cache(dir string) service {
	settings := cache.Settings{
		Cache: *t.Services.Cache, Slots: filepath.Join(t.Roots[""], model.CacheDir), Job: t.jobID(),
		SpareAfter: t.SpareAfter, PossibleLoss: t.PossibleLoss, Options: t.serviceOptions,
		Note: func(text string) { t.note(0, "cache: "+text) },
	}
	settings.Dir = dir
	return service{
		begin: func(ctx context.Context) error {
			if t.Undo {
				result, err := cache.Abandon(ctx, settings)
				t.addResult(result)
				return cmp.Or(err, ctx.Err())
			}
			if _, err := os.Stat(dir + "/."); err != nil {
				return fmt.Errorf("pfs=%s: %w", dir, cause(err))
			}
			return nil
		},
		run: func(ctx context.Context) error {
			server, err := cache.Load(ctx, settings)
			if err != nil {
				return err
			}
			return server.Serve(ctx, t.Address)
		},
		finish: func(ctx context.Context) error {
			server, err := cache.Load(ctx, settings)
			if err != nil {
				return err
			}
			result, err := server.Finish(ctx)
			t.addResult(result)
			return cmp.Or(err, ctx.Err())
		},
	}
}

func (t *task) addResult(result cache.Result) {
	remarks := t.newRemarks()
	for _, p := range result.Conflicts {
		remarks.conflict(p.Path, p.Reason)
	}
	for _, p := range result.Warnings {
		remarks.warn(p.Path, p.Reason)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	failures := append(t.served.Failures, result.Failures...)
	t.served.Failures = failures[:min(len(failures), model.MaxListed)]
	t.served.FailureCount += int64(len(result.Failures))
}
