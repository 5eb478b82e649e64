package moosefs

import (
	"bytes"
	"io"
	"strings"
	"testing"

	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
)

// dialFrom connects to a master from a host's network.
func dialFrom(t *testing.T, h *bt.Host, address string) *master {
	relay := h.Command("bash", "-c", `exec 3<>"/dev/tcp/$0"; cat <&3 & cat >&3; kill $!`, strings.Replace(address, ":", "/", 1))
	requests, err := relay.StdinPipe()
	bt.Must(t, err)
	answers, err := relay.StdoutPipe()
	bt.Must(t, err, relay.Start())
	t.Cleanup(func() { bt.Must(t, requests.Close(), relay.Wait()) })
	return &master{conn: struct {
		io.Reader
		io.Writer
	}{answers, requests}}
}

// For a second after it has refused a client's return, a master offers that session to the next login from the same address.
func TestALoginTakesNoOtherClientsSession(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	address, key := masterAddress(v, clientPort), v.KeyFor(model.OwnAccess)
	mount, returning, daemon := dialFrom(t, c.C1, address), dialFrom(t, c.S2, address), dialFrom(t, c.S2, address)
	bt.Must(t, mount.logIn(key))
	number := mount.session[:4]

	// A new address is refused as new exports are.
	const reconnect, notPermitted = 3, 1
	answer, err := returning.register(reconnect, number, protocolVersion)
	if err != nil || !bytes.HasSuffix(answer, []byte{notPermitted}) {
		t.Fatalf("the master answered the return with %v, %v", answer, err)
	}
	bt.Must(t, daemon.logIn(key))
	if bytes.Equal(daemon.session[:4], number) {
		t.Errorf("the login was given the mount's session %v", number)
	}
}
