package state_test

import (
	"fmt"
	"strings"
	"testing"

	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// These cases need more commands than a script should hold.

func startedWorld(t *testing.T, start string) *world {
	t.Parallel()
	w := newWorld(t)
	w.do(start)
	return w
}

func expectOutput(w *world, command, want string) {
	w.takeOutput()
	w.do(command)
	if got := w.takeOutput(); !strings.Contains(got, want) {
		w.t.Fatalf("the output of %q lacks %q:\n%s", command, want, got)
	}
}

func TestAUserCanQueueOnlySoManyBuffers(t *testing.T) {
	w := startedWorld(t, "start")
	w.do("drain s1")
	w.do("setup 1 size=4GiB")
	for i := range state.MaxUserQueued {
		w.do(fmt.Sprintf("create p%d as=alice steps=0", i))
	}
	w.settle()
	expectOutput(w, "create more as=alice", "100 are queued")
	expectOutput(w, "setup run-a as=alice", "100 are queued")
	expectOutput(w, "create other user=bob as=bob", "create other => ok")
	expectOutput(w, "setup 2 as=slurm@head", "setup 2 => ok")
}

func TestAUserCanAskForOnlySoManyCopies(t *testing.T) {
	w := startedWorld(t, "start")
	w.do("on s* copy hang")
	const full = state.MaxUserMoves / model.MaxOpenMoves
	for i := range full + 1 {
		w.do(fmt.Sprint("create p", i))
	}
	fill := func(buffer int) {
		for range model.MaxOpenMoves {
			w.do(fmt.Sprintf("copy-in p%d a steps=0", buffer))
		}
		w.settle()
	}
	fill(0)
	expectOutput(w, "copy-in p0 a", "already has 200 copies")
	for i := 1; i < full; i++ {
		fill(i)
	}
	last := fmt.Sprintf("copy-in p%d a", full)
	expectOutput(w, last, "the owner has 1000 copies")
	w.do("cancel-copies p0 1")
	expectOutput(w, last, "=> copy 1")
}

func TestFailuresOnManyNodesAreWrittenOnce(t *testing.T) {
	w := startedWorld(t, "start nodes=50")
	w.do("setup 7")
	w.do("stage-in 7")
	w.do("on c* attach fail")
	before := w.store.writes
	expectOutput(w, "attach 7 c*", "and on 47 more hosts")
	if writes := w.store.writes - before; writes != 2 {
		t.Errorf("the step took %d writes, and needs one for its start and one for its end", writes)
	}
	if failed := w.store.unreleased()[0].Steps[model.Attach].FailedHosts(); len(failed) != 50 {
		t.Errorf("the record names %d of the 50 nodes", len(failed))
	}
	w.windDown()
}

func TestAPoolThatHoldsABufferCannotBeLeftOut(t *testing.T) {
	w := startedWorld(t, "start")
	w.do("setup 7")
	w.do("set without-pool=default")
	if _, err := state.New(w.settings, w.store.load(), w.now); err == nil || !strings.Contains(err.Error(), "still holds the buffer 7") {
		t.Errorf("starting without the pool gave %v", err)
	}
}
