package moosefs

import (
	"bytes"
	"testing"

	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
)

// dialFrom connects to a master from a host's network. The master drops a connection that is silent for 10 s.
func dialFrom(t *testing.T, h *bt.Host, address string) (m *master) {
	bt.Eventually(t, "a connection to the master", func() bool {
		h.InNetwork(func() { m, _ = dialMaster(t.Context(), address) }) // a busy machine may miss its short limit
		return m != nil
	})
	return m
}

// For a second after it has refused a client's return, a master offers that session to the next login from the same address.
func TestALoginTakesNoOtherClientsSession(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	address, key := masterAddress(v, clientPort), v.KeyFor(model.OwnAccess)
	mount := dialFrom(t, c.C1, address)
	bt.Must(t, mount.logIn(key))
	number := mount.session[:4]

	// A new address is refused as new exports are.
	const reconnect, notPermitted = 3, 1
	answer, err := dialFrom(t, c.S2, address).register(reconnect, number, protocolVersion)
	if err != nil || !bytes.HasSuffix(answer, []byte{notPermitted}) {
		t.Fatalf("the master answered the return with %v, %v", answer, err)
	}
	daemon := dialFrom(t, c.S2, address)
	bt.Must(t, daemon.logIn(key))
	if bytes.Equal(daemon.session[:4], number) {
		t.Errorf("the login was given the mount's session %v", number)
	}
}
