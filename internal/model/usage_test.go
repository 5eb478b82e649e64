package model

import (
	"strings"
	"testing"
	"time"
)

func TestReadingsAddUpAcrossARebootAndADay(t *testing.T) {
	start := time.Unix(1e9, 0)
	b := &Buffer{}
	b.Place(&Volume{Slices: []Slice{{Host: "s1", Drive: "d"}}}, "s1", start)
	read := func(host string, at time.Duration, written Size) {
		b.Measure(host, Reading{At: start.Add(at), Drives: map[DriveID]IO{"d": {Written: written}}}, start.Add(at))
	}
	read("s1", 1, 10)
	read("s1", 2, 64) // formatting
	b.Phase = Running
	read("s1", 4*time.Second, 164)
	read("s1", 3*time.Second, 100) // overtaken
	read("c1", 5*time.Second, 999) // not its drive
	read("s1", 24*time.Hour, 7)    // after a reboot
	r := b.Report(Pool{}, start)
	var charted Size
	for _, v := range r.Series.Written {
		charted += v
	}
	if r.IO.Written != 107 || charted != 107 || len(r.Series.Written) > maxPeriods {
		t.Errorf("%d bytes, and %d in %d periods", r.IO.Written, charted, len(r.Series.Written))
	}
}

func TestAdvice(t *testing.T) {
	now := time.Unix(1e9, 0)
	for want, peak := range map[string]Fill{
		"capacity=2GiB would do": {Bytes: GiB}, "ask for capacity=13GiB or more": {Bytes: 10 * GiB}, "add inodes=1125": {Bytes: 6 * GiB, Inodes: 900}, "": {Bytes: GiB, Partial: true},
		// One slice can fill while the others are empty.
		"ran out of room, so writes waited or failed; ask for capacity=13GiB": {Bytes: GiB, FullAt: 10 * GiB},
	} {
		b := &Buffer{Capacity: 10 * GiB, History: History{Usage: Usage{Peak: peak}}, Steps: map[Action]*Step{Attach: {Ended: now}, Detach: {Ended: now}}}
		if got := strings.Join(b.Report(Pool{Grain: GiB, InodesPerGrain: 100}, now).Advice, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%+v gave %q, want %q", peak, got, want)
		}
	}
}

func TestAServersReadingsCountOnlyForItsOwnBuffers(t *testing.T) {
	now := time.Unix(1e9, 0)
	b := &Buffer{}
	b.Place(&Volume{Slices: []Slice{{Host: "s1", Drive: "d"}}}, "s1", now)
	r := Reading{Peak: &Fill{Bytes: GiB, Deleted: MiB, FullAt: GiB}, WriteFailed: now}
	for i, step := range []struct {
		host    string
		peak    Fill
		newLoss bool
	}{{"s2", Fill{}, false}, {"s1", *r.Peak, true}, {"s1", *r.Peak, false}} {
		b.Measure(step.host, r, now)
		if newLoss := b.NoteFailedWrite(step.host, r); b.Usage.Peak != step.peak || newLoss != step.newLoss {
			t.Errorf("reading %d left the peak %+v, and told of a new loss: %v", i, b.Usage.Peak, newLoss)
		}
	}
}
