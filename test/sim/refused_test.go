package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/server"
)

func TestARefusedHostIsAwayForAStatedReason(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 1, Adjust: func(s *server.Settings) {
		s.AbsenceLimit, s.Site.LingerLimit = 200*time.Millisecond, 0
	}})
	c1 := func() api.HostStatus {
		list, err := api.ListHosts.Call(t.Context(), r.Client, api.Empty{})
		must(t, err)
		return list.Hosts[slices.IndexFunc(list.Hosts, func(h api.HostStatus) bool { return h.Name == "c1" })]
	}
	r.Stop("c1")
	r.control.RefuseHost("c1", protocol.Mismatch{Host: protocol.Build{Protocol: 1}, Controller: protocol.Build{Protocol: 2}})
	const why = "its dacd speaks protocol 1, and the controller's speaks protocol 2; upgrade it"
	if h := c1(); h.Connected || !strings.HasPrefix(h.Refused, why) {
		t.Errorf("the host is shown as %+v", h)
	}
	j := r.job("1", "#DW jobdw capacity=1GiB")
	if err := j.Do(t.Context(), Calls[:3]...); !strings.Contains(fmt.Sprint(err), "on c1: "+why) {
		t.Errorf("the job is told: %v", err)
	}

	must(t, r.StartHost("c1"), r.AwaitHosts())
	if h := c1(); h.Refused != "" {
		t.Errorf("after its upgrade the host is shown as %+v", h)
	}
	must(t, j.Do(t.Context(), "hurry"))
	r.expectNoLeaks(t)
}
