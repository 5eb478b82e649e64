package sim

import (
	"os"
	"strings"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

func TestAnOldOrderFormatsAndErasesNothing(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1})
	r.Stop("s1")
	order := func(action model.Action, id model.ID) string {
		host, err := r.newHost("s1") // each time as after a restart
		must(t, err)
		v := model.Volume{ID: id, Backend: backendName, Owner: model.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}}
		v.Add([]model.Slice{{Host: "s1", Drive: "d", Number: 1, Offset: model.MiB, Length: model.GiB, Size: model.GiB}})
		task := protocol.Task{TaskID: protocol.TaskID{Buffer: id, Action: action}, Host: &protocol.HostTask{Name: "1", Volume: protocol.VolumeOf(v)}}
		if action == model.Erase {
			task.Host, task.Erase = nil, &protocol.EraseTask{Volume: &task.Host.Volume}
		}
		return host.Perform(t.Context(), task, stage.Line{}).Error
	}
	if failures := order(model.Create, "old") + order(model.Erase, "old") + order(model.Create, "new"); failures != "" {
		t.Fatal(failures)
	}
	if failure := order(model.Create, "old"); !strings.Contains(failure, "belongs to 1@new") {
		t.Errorf("the old order to format gave %q", failure)
	}
	order(model.Erase, "old")
	if left := r.Hardware.Leftovers(); len(left) != 1 || !strings.HasSuffix(left[0], "holds new") {
		t.Errorf("the drive has %q", left)
	}
}

func TestAnOldOrderLeavesASpareWithItsFirstUser(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1})
	r.Stop("s1")
	me := model.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	spare := &model.Volume{ID: "one", Backend: backendName, Owner: me, Spare: true}
	spare.Add([]model.Slice{{Host: "s1", Drive: "d", Number: 1, Offset: model.MiB, Length: model.GiB, Size: model.GiB}})
	order := func(action model.Action, v *model.Volume) string {
		host, err := r.newHost("s1") // each time as after a restart
		must(t, err)
		task := protocol.Task{TaskID: protocol.TaskID{Buffer: v.ID, Action: action}, Host: &protocol.HostTask{Name: "1", Volume: protocol.VolumeOf(*v)}}
		if action == model.Erase {
			task.Host, task.Erase = nil, &protocol.EraseTask{Volume: &task.Host.Volume}
		}
		return host.Perform(t.Context(), task, stage.Line{}).Error
	}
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
