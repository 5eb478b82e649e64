package sim

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// deferCopies has a running job ask for copies at its end, with paths of 4,000 bytes. It returns how many were taken.
func (r *Room) deferCopies(t *testing.T, token string, count int) (taken int) {
	t.Helper()
	for i := range count {
		long := fmt.Sprint(i, strings.Repeat("/"+strings.Repeat("x", 199), 20))
		request := api.MoveRequest{Name: token, Out: true, AtEnd: true, Central: "/" + long, Buffer: model.Location{Path: long}}
		_, err := api.StartMove.Call(t.Context(), r.Client, request)
		if err == nil {
			taken++
		} else if !strings.Contains(err.Error(), "copy whole directories") {
			t.Fatal(err)
		}
	}
	return taken
}

// runJobsDuring takes some jobs through their lives while something else goes on.
func (r *Room) runJobsDuring(t *testing.T, meanwhile func()) {
	t.Helper()
	var jobs errgroup.Group
	for i := range 5 {
		jobs.Go(func() error { return r.job(fmt.Sprint(100+i), "#DW jobdw capacity=1GiB").Do(t.Context(), Calls...) })
	}
	meanwhile()
	must(t, jobs.Wait())
}

func TestAStoreThatRefusesLargeValuesStopsNoJob(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 1, Store: store.Embedded{MaxRequestBytes: 100 << 10, MaxOperations: 4}})
	large := r.job("1", "#DW jobdw capacity=1GiB")
	must(t, large.Do(t.Context(), Calls[:3]...))
	var taken int
	r.runJobsDuring(t, func() { taken = r.deferCopies(t, "1", 200) })

	must(t, r.Restart(""), r.AwaitHosts())
	if moves := r.show(t, "1").Moves; len(moves) != taken || taken < 30 || taken == 200 {
		t.Errorf("%d copies were taken, and %d are on record", taken, len(moves))
	}
	must(t, r.job("2", "#DW jobdw capacity=1GiB").Do(t.Context(), Calls...), large.Do(t.Context(), "hurry"))
	r.expectNoLeaks(t)
}

func TestJobsResumeWhenTheStoreReachesItsQuota(t *testing.T) {
	const quota = 4 << 20
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 1, Store: store.Embedded{Quota: quota}})
	running := r.job("1", "#DW jobdw capacity=1GiB")
	must(t, running.Do(t.Context(), Calls[:3]...))

	// Live data that no compaction can remove fills the store, and raises its alarm.
	var cleanUp []store.Change
	for i := 0; r.records.Health().Problem() == nil; i++ {
		key := fmt.Sprint("filler", i)
		filler := &model.Buffer{Reason: strings.Repeat("x", 500<<10)}
		_ = r.records.Commit(t.Context(), []store.Change{store.History.Put(key, filler)}) // the loop ends when one fails
		cleanUp = append(cleanUp, store.History.Delete(key))
	}
	d, err := api.Doctor.Call(t.Context(), r.Client, api.Empty{})
	must(t, err)
	if found := fmt.Sprint(d.Findings); !strings.Contains(found, "live data fills etcd's quota of 4MiB") {
		t.Errorf("doctor found %s", found)
	}

	// Once it is deleted, the file is as large as before, and full of old revisions.
	r.runJobsDuring(t, func() { must(t, r.records.Commit(t.Context(), cleanUp)) })
	// These rewrite one record until they have written more than the quota.
	r.deferCopies(t, "1", 32)
	must(t, running.Do(t.Context(), "hurry"))
	r.expectNoLeaks(t)
	if problem := r.records.Health().Problem(); problem != nil {
		t.Error(problem)
	}
}
