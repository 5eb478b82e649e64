package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

func TestAJobWhoseEveryMountFailsStopsNoOther(t *testing.T) {
	need.Patience(t)
	const nodes, token = 10_000, "1"
	failure := errors.New("the master refuses the password" + strings.Repeat(".", 200)) // 10,000 of these exceed etcd's limit on a value
	var tried atomic.Int32
	lastTrying, lastMayFail := make(chan struct{}), make(chan struct{})
	r := start(t, Spec{Servers: 2, Drives: 1, Nodes: nodes, NodesInMemory: true, RefuseMount: func(path string) error {
		if !strings.HasSuffix(path, model.MountPoint("/", token, "")) {
			return nil
		}
		if tried.Add(1) == nodes {
			close(lastTrying)
			select {
			case <-lastMayFail:
			case <-t.Context().Done():
			}
		}
		return failure
	}})
	r.awaitInventories(t)
	wide := r.job(token, "#DW jobdw capacity=2TiB")
	wide.Nodes = Names("c", nodes)
	must(t, wide.Do(t.Context(), "setup", "data_in"))

	failed := make(chan error, 1)
	writes := r.countWrites(t, func() {
		go func() { failed <- wide.Do(t.Context(), "pre_run") }()
		select {
		case <-lastTrying:
		case err := <-failed:
			t.Fatalf("pre_run ended after %d mounts: %v", tried.Load(), err)
		}
	})
	must(t, r.job("2", "#DW jobdw capacity=1GiB").Do(t.Context(), Calls...))
	if phase := r.show(t, token).Phase; phase != model.Attaching {
		t.Fatalf("the wide job is %s, with a node yet to answer", phase)
	}

	var err error
	writes += r.countWrites(t, func() {
		close(lastMayFail)
		err = <-failed
	})
	message := fmt.Sprint(err)
	if !strings.Contains(message, "the master refuses the password") || !strings.Contains(message, "9997 more hosts") || len(message) > 1500 {
		t.Errorf("the user is told, in %d bytes: %.2000s", len(message), message)
	}
	r.expectSmallRecords(t, 30*nodes) // room for three lists of the names, and for no text by node

	other := r.job("3", "#DW jobdw capacity=1GiB")
	must(t, other.Do(t.Context(), Calls[:3]...))
	writes += r.countWrites(t, func() { must(t, wide.Do(t.Context(), "hurry")) })
	if writes > 20 {
		t.Errorf("mounting, failing and tearing down took %d transactions", writes)
	}
	must(t, other.Do(t.Context(), Calls[3:]...))
	r.expectNoLeaks(t)
}

// awaitInventories returns once nothing more will be stored about the hosts.
func (r *Room) awaitInventories(t *testing.T) {
	for _, name := range r.hostNames() {
		eventually(t, func() error {
			if !server.Read(r.control, func(core *state.Core) bool { return core.Survey(name) != nil }) {
				return errors.New("no inventory from " + name)
			}
			return nil
		})
	}
	_, err := r.control.Call(t.Context(), api.Caller{}, state.Sync{})
	must(t, err)
}

func (r *Room) countWrites(t *testing.T, during func()) int64 {
	before, err := r.records.Revision(t.Context())
	must(t, err)
	during()
	after, err := r.records.Revision(t.Context())
	must(t, err)
	return after - before
}

func (r *Room) expectSmallRecords(t *testing.T, limit int) {
	t.Helper()
	records, err := store.Buffers.Load(t.Context(), r.records)
	must(t, err)
	data, err := json.Marshal(records)
	must(t, err)
	if len(records) == 0 || len(data) > limit {
		t.Errorf("%d records take %d bytes; want at most %d", len(records), len(data), limit)
	}
}
