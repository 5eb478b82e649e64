package state_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestRestartAfterEveryWrite plays scripts again, once for each of their writes, with a crash just after it.
// The invariants must hold, and every buffer must end as it does without the crash.
func TestRestartAfterEveryWrite(t *testing.T) {
	for _, name := range []string{"life", "drive-failure", "reboot-persistent", "lingering", "cache", "on-nodes", "dataset"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := "testdata/" + name + ".txt"
			blocks := readScript(t, file)
			undisturbed, _ := play(t, file, blocks, func(*world) {})
			for write := undisturbed.store.writesToStart + 1; write <= undisturbed.store.writes; write++ {
				w, _ := play(t, file, blocks, func(w *world) { w.store.crashAt = write })
				if diff := cmp.Diff(outcomes(undisturbed), outcomes(w)); diff != "" {
					t.Fatalf("a crash after write %d changes the outcome (-without +with):\n%s", write, diff)
				}
				w.windDown()
			}
		})
	}
}

func outcomes(w *world) (all []string) {
	for _, b := range w.store.buffers {
		all = append(all, strings.Join([]string{b.Name, string(b.Phase), string(b.Results()), b.Loss(), strings.Join(b.Dropped, "; ")}, ", "))
	}
	slices.Sort(all)
	return all
}
