package network_test

import (
	"fmt"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/test/rig"
)

func TestAUsersLimits(t *testing.T) {
	c := newCluster(t, 7006, "") // with no server, every buffer is queued
	greedy := rig.Named(t, "nobody")
	for i := range state.MaxUserQueued {
		c.dacctl(greedy, "ctl", "create", fmt.Sprint("b", i), "1MiB").Expect(0)
	}
	c.dacctl(greedy, "ctl", "create", "more", "1MiB").Expect(1, "the limits are 1000 and 100")
	c.dacctl(rig.Named(t, "daemon"), "ctl", "create", "others", "1MiB").Expect(0)
	setup := api.SetupRequest{Token: "7", UID: greedy.UID, GID: greedy.GID, Script: []byte("#!/bin/sh\n#DW jobdw capacity=1MiB\n")}
	c.must(errorOf(call(c, "ctl", api.Setup, setup)))
	setup.Script = make([]byte, api.MaxRequestBytes)
	c.refused(errorOf(call(c, "ctl", api.Setup, setup)), "larger than")
}
