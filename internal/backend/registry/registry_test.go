package registry

import (
	"strings"
	"testing"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

func TestEveryDescriptorIsComplete(t *testing.T) {
	taken := map[string]bool{}
	for _, d := range All {
		if !backend.IsWord(d.Name) || taken[d.Name] {
			t.Errorf("the name %q is unsafe in a path, or used twice", d.Name)
		}
		taken[d.Name] = true
		if d.Open(backend.Host{}) == nil {
			t.Errorf("%s does not open", d.Name)
		}
		cost, _, err := d.NewPool().Resolve(16 * model.GiB)
		if err != nil || (cost.MinSlice == 0) != d.InDirectory {
			t.Errorf("with the default settings, %s costs %+v, %v", d.Name, cost, err)
		}
		if m := d.Manager; m != nil {
			if !strings.Contains(m.Buffer, "-") || taken[m.Buffer] {
				t.Errorf("another buffer could be named %q", m.Buffer)
			}
			taken[m.Buffer] = true
			if m.Title == "" || m.LeastSize == 0 || m.Addresses == nil {
				t.Errorf("the manager of %s lacks something: %+v", d.Name, m)
			}
		}
	}
}
