package stage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/cache"
)

func (t *task) cache(dir string) service {
	settings := cache.Settings{
		Cache: *t.Services.Cache, Slots: filepath.Join(t.Roots[""], buffer.CacheDir), Job: t.Run, SpareAfter: t.SpareAfter,
		Options: t.serviceOptions,
		Note:    func(text string) { t.note(0, "cache: "+text) },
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
			server, err := cache.Load(settings)
			if err != nil {
				return err
			}
			return server.Serve(ctx, t.Address)
		},
		finish: func(ctx context.Context) error {
			server, err := cache.Load(settings)
			if err != nil {
				return err
			}
			failures, conflicts := server.Finish(ctx)
			t.mu.Lock()
			defer t.mu.Unlock()
			t.served.Failures, t.served.FailureCount = failures[:min(len(failures), buffer.MaxListed)], int64(len(failures))
			if t.served.Conflicts = conflicts[:min(len(conflicts), buffer.MaxListed)]; len(failures) > 0 {
				return fmt.Errorf("%d cached files were not written back; the first is %s: %s", len(failures), failures[0].Path, failures[0].Reason)
			}
			return ctx.Err()
		},
	}
}
