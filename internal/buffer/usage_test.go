package buffer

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
	} {
		b := &Buffer{Capacity: 10 * GiB, Usage: Usage{Peak: peak}, Steps: map[Action]*Step{Attach: {Ended: now}, Detach: {Ended: now}}}
		if got := strings.Join(b.Report(Pool{Grain: GiB, InodesPerGrain: 100}, now).Advice, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%+v gave %q, want %q", peak, got, want)
		}
	}
}
