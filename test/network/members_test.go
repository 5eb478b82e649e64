package network_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/link"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestJoining(t *testing.T) {
	c := newCluster(t, 7001, "")
	c.dacd("s1").Expect(1, "in no cluster")
	c.dacd("s1", "join", c.token(model.StorageRole, time.Nanosecond)).Expect(1, "token expired")
	good, admin := c.token(model.StorageRole, time.Hour), c.token(model.AdminRole, time.Hour)
	forged := admin[:strings.LastIndex(admin, ".")] + good[strings.LastIndex(good, "."):]
	c.dacd("s1", "join", forged).Expect(1, "did not make the token")
	c.dacd("s1", "join", good[:len(good)-9]).Expect(1, "not a whole token")
	c.refused(errorOf(call(c, "ctl", api.NewToken, api.TokenRequest{Roles: []model.Role{model.ControllerRole}})), "no token grants")

	other, err := pki.InitAuthority(t.TempDir())
	c.must(err)
	foreign, err := other.NewToken("127.0.0.1:7001", []model.Role{model.AdminRole}, time.Hour)
	c.must(err)
	c.dacd("s1", "join", foreign.Text()).Expect(1, "not this cluster's controller")

	// A host that is cut off before it stores its certificate has only its key.
	keyFile := filepath.Join(c.dir, "s1/pki/host.json")
	onlyKey, err := os.ReadFile(keyFile)
	c.must(err)
	stop(c.serve("s1", "join", good))
	c.must(os.WriteFile(keyFile, onlyKey, 0o600))
	c.serve("s1", "join", good)
	c.dacd("s1+twin", "join", good).Expect(1, "has already joined")
	rig.Eventually(t, "s1 reports its address", func() bool {
		list, err := call(c, "ctl", api.ListHosts, api.Empty{})
		return err == nil && len(list.Hosts) == 2 && list.Hosts[1].Address == "127.0.0.1"
	})
}

func TestRemoval(t *testing.T) {
	c := newCluster(t, 7002, "")
	host := c.join("l1", model.LoginRole)
	old := link.NewClient(c.identity("l1"))
	c.must(errorOf(old.Renew(t.Context())))
	c.must(errorOf(call(c, "ctl", api.ChangeHost, api.ChangeRequest{Name: "l1", Change: api.Remove})))
	c.refused(errorOf(call(c, "l1", api.List, api.ListRequest{})), "has been removed")
	host.AwaitOutput("has been removed")
	stop(host)
	c.join("l1", model.LoginRole)
	c.must(errorOf(call(c, "l1", api.List, api.ListRequest{})))
	c.refused(errorOf(old.Renew(t.Context())), "has been removed")
}

func TestRenewal(t *testing.T) {
	c := newCluster(t, 7003, "certificate_lifetime = '24s'")
	c.join("on", model.LoginRole)
	stop(c.join("off", model.LoginRole))
	rig.Eventually(t, "the first certificates expire", func() bool { return c.identity("off").CheckExpiry() != nil })
	c.must(errorOf(link.NewClient(c.identity("on")).View(t.Context()))) // a new handshake
	c.dacd("off").Expect(1, "certificate expired", "new token")
	c.join("off", model.LoginRole)
}

func TestControllerRestart(t *testing.T) {
	c := newCluster(t, 7004, "")
	c.join("s1", model.StorageRole)
	admin := c.join("slurm", model.AdminRole)
	c.must(errorOf(call(c, "slurm", api.CreatePersistent, api.CreateRequest{Name: "kept", Capacity: model.MiB})))
	rig.Eventually(t, "the admin host saves the view", func() bool {
		view, _ := api.LoadView(c.socket("slurm"))
		return len(view.Sessions) == 1
	})
	stop(c.controller)
	stop(admin)
	c.serve("slurm")
	c.dacctl(rig.Self(), "slurm", "--function", "show_sessions").Expect(0, "kept")
	answered := make(chan error, 1)
	go func() { answered <- errorOf(call(c, "slurm", api.DestroyPersistent, api.Named{Name: "kept"})) }()
	c.serve("ctl")
	c.must(<-answered)
}

func TestRoles(t *testing.T) {
	c := newCluster(t, 7005, "")
	c.join("s1", model.StorageRole)
	c.join("l1", model.LoginRole)
	c.join("c2", model.ComputeRole)
	stop(c.join("c1", model.ComputeRole))
	owner, stranger, job := rig.Named(t, "nobody"), rig.Named(t, "daemon"), api.Job{Token: "7"}
	setup := api.SetupRequest{
		Token: job.Token, UID: owner.UID, GID: owner.GID,
		Script: []byte("#!/bin/sh\n#DW jobdw capacity=1MiB access_mode=striped type=scratch\n"),
	}
	for _, host := range []string{"l1", "c2", "s1"} {
		c.refused(errorOf(call(c, host, api.Setup, setup)), "admin role")
		c.refused(errorOf(call(c, host, api.NewToken, api.TokenRequest{Roles: []model.Role{model.AdminRole}})), "admin role")
	}
	c.must(errorOf(call(c, "ctl", api.Setup, setup)))
	c.must(errorOf(call(c, "ctl", api.StageIn, job)))
	attached := make(chan error, 1)
	go func() {
		attached <- errorOf(call(c, "ctl", api.Attach, api.AttachRequest{Token: job.Token, Nodes: []string{"c1"}}))
	}()
	if v := c.firstVolume("c1"); v.Secret != "" || v.Key == "" {
		t.Errorf("a compute node was sent the secret %q and the key %q", v.Secret, v.Key)
	}
	c.serve("c1")
	c.must(<-attached)
	for _, host := range []string{"l1", "c1"} {
		c.dacctl(owner, host, "show", job.Token).Expect(0)
		c.dacctl(stranger, host, "show", job.Token).Expect(1)
	}
	c.dacctl(owner, "c2", "show", job.Token).Expect(1)

	// The socket forwards none of the host's own calls.
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", c.socket("c1")) }
	web := http.Client{Transport: &http.Transport{DialContext: dial}}
	response, err := web.Post("http://dacd/dac.v1.Link/Renew", "application/json", strings.NewReader("{}"))
	c.must(err)
	response.Body.Close()
	if response.StatusCode != http.StatusNotFound {
		t.Errorf("a renewal through the socket gave %s", response.Status)
	}
}

// firstVolume takes a stopped host's orders, until one holds a volume.
func (c *cluster) firstVolume(host string) (v protocol.Volume) {
	ctx, cancel := context.WithTimeout(c.Context(), rig.Patience)
	defer cancel()
	link.NewClient(c.identity(host)).Follow(ctx, func(_ context.Context, stream protocol.Stream[protocol.Orders, protocol.Report]) error {
		for {
			orders, err := stream.Receive()
			if err != nil {
				return err
			}
			for _, tasks := range orders.Tasks {
				v = tasks[0].Mount.Attachments.Own()
				cancel()
			}
		}
	})
	return v
}
