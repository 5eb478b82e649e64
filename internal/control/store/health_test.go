package store

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestHealthTellsOfEachCauseOnce(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		var h Health
		expectProblem := func(want string, lines int) {
			t.Helper()
			synctest.Wait()
			got := h.Problem()
			if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Problem, want) {
				t.Errorf("got %v, want %q", got, want)
			}
			if strings.Count(log.String(), "\n") != lines {
				t.Errorf("want %d lines, got:\n%s", lines, &log)
			}
		}
		h.watch()(t.Context(), nil)
		time.Sleep(2 * slowCommit)
		expectProblem("", 0)

		done := h.watch()
		time.Sleep(slowCommit)
		expectProblem("has taken over 5s", 1)
		done(t.Context(), errors.New("no leader"))
		for attempt := range 10 {
			done = h.watch()
			time.Sleep(2 * slowCommit)
			done(t.Context(), fmt.Errorf("attempt %d timed out", attempt))
		}
		expectProblem("attempt 9 timed out", 2)
		h.watch()(t.Context(), FullDisk("/state"))
		expectProblem("/state is full", 3)
		h.watch()(t.Context(), nil)
		expectProblem("", 4)
	})
}
