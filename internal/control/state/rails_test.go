package state

import (
	"slices"
	"testing"

	"dataaccelerator/internal/model"
)

func TestSlicesTakeTheRailsOfTheirZoneInTurn(t *testing.T) {
	server := model.HostFacts{Address: "own", Rails: []model.Rail{{Address: "a0"}, {Address: "b0"}, {Address: "c1", NUMA: 1}}}
	chooser := railChooser{assigned: map[string]int{}}
	var got []string
	for _, zone := range []int{0, 1, 0, 1, 0} {
		got = append(got, chooser.next(server, &zone))
	}
	if want := []string{"a0", "c1", "b0", "c1", "a0"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	for _, zone := range []*int{nil, new(7)} {
		chooser = railChooser{first: 1, assigned: map[string]int{}}
		got = []string{chooser.next(server, zone), chooser.next(server, zone), chooser.next(server, zone)}
		if want := []string{"b0", "c1", "a0"}; !slices.Equal(got, want) {
			t.Errorf("with no rail nearby, got %v, want %v", got, want)
		}
	}
	if got := chooser.next(model.HostFacts{Address: "own"}, nil); got != "own" {
		t.Errorf("with no rails, got %s", got)
	}
}
