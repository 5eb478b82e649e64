package sim

import (
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

func TestWholeDrivesGrowRepeatablyAndNeverShrink(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 3})
	_, err := api.CreatePersistent.Call(t.Context(), r.Client, api.CreateRequest{Name: "kept", Capacity: model.TiB, WholeDrives: true})
	must(t, err)
	for _, c := range []struct {
		total   model.Size
		refused bool
		drives  int
	}{
		{500 * model.GiB, true, 1},
		{1100 * model.GiB, false, 1},
		{2 * model.TiB, false, 2},
		{2 * model.TiB, false, 2},
		{1100 * model.GiB, true, 2},
	} {
		_, err := api.Grow.Call(t.Context(), r.Client, api.GrowRequest{Name: "kept", Capacity: c.total})
		if c.refused != (err != nil) || c.refused && !strings.Contains(err.Error(), "cannot shrink") {
			t.Errorf("growth to %s gave %v", c.total, err)
		}
		if drives := r.show(t, "kept").Drives; len(drives) != c.drives {
			t.Errorf("after asking for %s, it lies on %v", c.total, drives)
		}
	}
}
