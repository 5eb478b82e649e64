package state

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
	"dataaccelerator/internal/service/all"
)

// The first release stored a job's request, and nothing that the services derive from it.
const releasedRecords = `[
	{"id": "p", "name": "ref", "persistent": true, "pool": "fast", "phase": "ready", "volume": {"id": "p"}},
	{"id": "j", "name": "7", "pool": "fast", "phase": "running", "steps": {"attach": {}},
	 "want": {"nodes": ["c1", "c2"]}, "uses": [{"name": "ref", "id": "p"}],
	 "request": {
		"job": {"capacity_bytes": 1024, "modes": ["striped", "private", "object", "block"]},
		"journals": [{"line": 3, "source": {"path": "log"}, "destination": "/c/log"}]},
	 "volume": {"id": "j", "secret": "s", "raw": [{"host": "s1"}], "seats": {"count": 2, "block_bytes": 1, "per_slice": 2}}}
]`

func TestAReleasedRecordGetsItsServicesAndAttachments(t *testing.T) {
	var stored Stored
	if err := json.Unmarshal([]byte(releasedRecords), &stored.Buffers); err != nil {
		t.Fatal(err)
	}
	c, err := New(Settings{Pools: []Pool{{Name: "fast", Grain: 1}}, Services: all.Services}, stored, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	job := c.active["j"].saved
	if !job.Saves() {
		t.Error("the job's journals would not be saved")
	}
	taskOf := (&orderList{core: c, buffer: job, served: c.servedVolume(job)}).mountTasks(toMount)
	first, second := taskOf("c1").Mount.Attachments, taskOf("c2").Mount.Attachments
	var got []string
	for _, a := range first {
		got = append(got, fmt.Sprint(a.Kind, ":", a.Name))
	}
	if want := []string{":", ":ref", "service:device", "service:object", "private:"}; !slices.Equal(got, want) {
		t.Fatalf("a node attaches %q, want %q", got, want)
	}
	one, _ := service.Decode[model.NodeDevice](first[2].Settings)
	other, _ := service.Decode[model.NodeDevice](second[2].Settings)
	if one.Key == "" || one.Key == other.Key {
		t.Errorf("the nodes' devices have the keys %q and %q", one.Key, other.Key)
	}
}
