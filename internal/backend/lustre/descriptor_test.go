package lustre

import (
	"strings"
	"testing"

	"dataaccelerator/internal/model"
)

func TestTheMGSIsReachedOnEachRailOfItsHost(t *testing.T) {
	rails := []model.Rail{{Address: "10.1.0.1"}, {Address: "10.2.0.1"}}
	for want, host := range map[string]model.HostFacts{
		"10.0.0.1@tcp":                  {Address: "10.0.0.1"},
		"10.1.0.1@o2ib1,10.2.0.1@o2ib1": {Address: "10.0.0.1", Rails: rails, LNet: "o2ib1"},
		"10.0.0.2@tcp":                  {Address: "10.0.0.2", LNet: "tcp,suid"},
	} {
		if got := strings.Join(Descriptor.Manager.Addresses(host), ","); got != want {
			t.Errorf("%+v has the NIDs %s, want %s", host, got, want)
		}
	}
}
