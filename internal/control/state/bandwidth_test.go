package state

import (
	"slices"
	"testing"

	"dataaccelerator/internal/model"
)

// rates lets copies that can go so fast divide 1,000 for some periods, and returns what each then moves.
func rates(meters []*meter, speeds ...model.Size) (moved []model.Size) {
	for range 20 {
		divide(1000, slices.Clone(meters))
		moved = nil
		for i, m := range meters {
			moved = append(moved, min(m.rate, speeds[i]))
			m.read(m.bytes + moved[i])
		}
	}
	return moved
}

func TestBandwidthIsDividedFairly(t *testing.T) {
	meters := []*meter{{demand: unbounded}, {demand: unbounded}, {demand: unbounded}}
	for _, c := range []struct{ speeds, least []model.Size }{
		{[]model.Size{5000, 5000, 900}, []model.Size{333, 333, 333}},
		{[]model.Size{5000, 90, 5000}, []model.Size{430, 90, 430}},
		{[]model.Size{5000, 0, 0}, []model.Size{960, 0, 0}},
		{[]model.Size{5000, 5000, 5000}, []model.Size{333, 333, 333}},
	} {
		moved := rates(meters, c.speeds...)
		for i := range moved {
			if moved[i] < c.least[i] || moved[0]+moved[1]+moved[2] > 1000 {
				t.Errorf("copies that could move %v moved %v, want at least %v", c.speeds, moved, c.least)
			}
		}
	}
}
