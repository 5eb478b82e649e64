package stage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/cache"
)

func (t *task) cache(dir string) service {
	settings := cache.Settings{
		Cache: *t.Services.Cache, Slots: filepath.Join(t.Roots[""], buffer.CacheDir), Job: t.Run,
		SpareAfter: t.SpareAfter, PossibleLoss: t.PossibleLoss, Options: t.serviceOptions,
		Note: func(text string) { t.note(0, "cache: "+text) },
	}
	settings.Dir = dir
	return service{
		begin: func(context.Context) error {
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
			add := func(listed *[]buffer.Problem, count *int64, more []buffer.Problem) {
				*listed = append(*listed, more[:min(len(more), max(buffer.MaxListed-len(*listed), 0))]...)
				*count += int64(len(more))
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			add(&t.served.Failures, &t.served.FailureCount, result.Failures)
			add(&t.served.Conflicts, &t.served.ConflictCount, result.Conflicts)
			add(&t.served.Warnings, &t.served.WarningCount, result.Warnings)
			return cmp.Or(err, ctx.Err())
		},
	}
}
