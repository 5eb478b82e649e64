package sim

import (
	"os"
	"strings"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

// oneSlice returns a volume that always lies in the same place on s1.
func oneSlice(id model.ID) *model.Volume {
	v := &model.Volume{ID: id, Backend: backendName, Owner: model.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}}
	v.Add([]model.Slice{{Host: "s1", Drive: "d", Number: 1, Offset: model.MiB, Length: model.GiB, Size: model.GiB}})
	return v
}

// ordersToS1 stops that host, and returns a function that has it carry out an order, each time as after a restart.
func ordersToS1(t *testing.T, r *Room) func(model.Action, *model.Volume) (failure string) {
	r.Stop("s1")
	return func(action model.Action, v *model.Volume) string {
		host, err := r.newHost("s1")
		must(t, err)
		task := protocol.Task{TaskID: protocol.TaskID{Buffer: v.ID, Action: action}, Host: &protocol.HostTask{Name: "1", Volume: protocol.VolumeOf(*v)}}
		if action == model.Erase {
			task.Host, task.Erase = nil, &protocol.EraseTask{Volume: &task.Host.Volume}
		}
		return host.Perform(t.Context(), task, stage.Line{}).Error
	}
}

func TestAnOldOrderFormatsAndErasesNothing(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1})
	order := ordersToS1(t, r)
	if failures := order(model.Create, oneSlice("old")) + order(model.Erase, oneSlice("old")) + order(model.Create, oneSlice("new")); failures != "" {
		t.Fatal(failures)
	}
	if failure := order(model.Create, oneSlice("old")); !strings.Contains(failure, "belongs to 1@new") {
		t.Errorf("the old order to format gave %q", failure)
	}
	order(model.Erase, oneSlice("old"))
	if left := r.Hardware.Leftovers(); len(left) != 1 || !strings.HasSuffix(left[0], "holds new") {
		t.Errorf("the drive has %q", left)
	}
}

func TestAnOldOrderLeavesASpareWithItsFirstUser(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1})
	order := ordersToS1(t, r)
	spare := oneSlice("one")
	spare.Spare = true
	me := spare.Owner
	if failures := order(model.Create, spare) + order(model.Create, spare.HandOver(me, spare.Slices)); failures != "" {
		t.Fatal(failures)
	}
	for _, v := range []*model.Volume{spare, spare.HandOver(model.User{UID: me.UID + 1}, spare.Slices)} {
		if failure := order(model.Create, v); !strings.Contains(failure, "has handed that spare to 1") {
			t.Errorf("an order for uid %d gave %q", v.Owner.UID, failure)
		}
		order(model.Erase, v)
	}
	if left := r.Hardware.Leftovers(); len(left) != 1 || !strings.HasSuffix(left[0], "holds one") {
		t.Errorf("the drive has %q", left)
	}
}

func TestAHostNeverReturnsToAnEarlierLeader(t *testing.T) {
	r := start(t, Spec{})
	for _, c := range []struct {
		term   int64
		obeyed bool
	}{{5, true}, {4, false}, {5, true}, {9, true}, {5, false}} {
		host, err := r.newHost("s1")
		must(t, err)
		if err := host.Acknowledge(c.term); (err == nil) != c.obeyed {
			t.Errorf("term %d gave %v", c.term, err)
		}
	}
}
