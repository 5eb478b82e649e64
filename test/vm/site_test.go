//go:build vm

// Package vm_test runs the product on Debian's own kernel. See make test-vm.
package vm_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/guest"
	"dataaccelerator/test/rig"
)

func TestMain(m *testing.M) {
	guest.Serve()
	playGuestRole(m)
	rig.Main(m)
}

// A site is some servers, of which the first is also the controller, and a
// compute node, which also exports /central with root_squash and /shared without.
type site struct {
	t            testing.TB
	server, node *guest.Guest
	servers      []*guest.Guest
	// settings follows those that every server has.
	settings string
}

const asAlice = "setpriv --reuid 61001 --regid 61001 --clear-groups "

const serverSettings = `address = "%s"
[network]
routing = "apply"
[storage]
drives = ["/dev/nvme*n1"]
memory = "2GiB"
[controller]
central_roots = ["/central"]
step_limit = "10m"
absence_limit = "10m"
`

// newSite gives each server two drives, in two zones, and a third for its state.
func newSite(t testing.TB, servers int, settings string) site {
	need.Program(t, "exportfs", "nfs-kernel-server")
	bin := rig.Binaries(t)
	network := guest.NewNetwork(t, filepath.Join(bin, "dacd"), filepath.Join(bin, "dacctl"), filepath.Join(bin, "pageout"))
	s := site{t: t, settings: settings}
	for i := range servers {
		s.servers = append(s.servers, network.Add(fmt.Sprint("s", i+1), 8*model.GiB, 8*model.GiB, model.GiB))
	}
	s.server, s.node = s.servers[0], network.Add("c1")
	guest.Boot(append(s.servers, s.node)...)
	s.node.Run(`mkdir -p /export; mount -t tmpfs -o size=200m,mode=755 export /export
		install -d -o 61001 -g 61001 -m 700 /export/central/alice; install -d -m 711 /export/shared/pool
		modprobe nfsd; mount -t nfsd nfsd /proc/fs/nfsd
		exportfs -o ro,fsid=0,no_subtree_check 10.9.0.0/24:/export
		for name in central shared; do mount --bind /export/$name /export/$name; done
		exportfs -o rw,fsid=1,no_subtree_check,root_squash 10.9.0.0/24:/export/central
		exportfs -o rw,fsid=2,no_subtree_check,no_root_squash 10.9.0.0/24:/export/shared
		rpc.mountd -N 2 -N 3; rpc.nfsd -N 3 --grace-time 10 --lease-time 10 4`)
	s.start(s.server, "init")
	for _, g := range s.servers[1:] {
		s.start(g, "join "+s.server.Await("dacctl token --roles storage 2>/dev/null"))
	}
	s.start(s.node, "join "+s.server.Await("dacctl token --roles compute 2>/dev/null"))
	for _, g := range append(s.servers, s.node) {
		g.Await("dacctl pools")
		t.Cleanup(func() {
			if t.Failed() {
				log, _ := g.Try("tail -n 40 /tmp/dacd.log")
				t.Logf("the end of %s's dacd log:\n%s", g.Name, log)
			}
		})
	}
	return s
}

// start does what a host's own configuration would after a boot, and starts its dacd.
func (s site) start(g *guest.Guest, arguments string) {
	g.Run(`echo alice:x:61001:61001::/central/alice:/bin/sh >>/etc/passwd; echo alice:x:61001: >>/etc/group
		modprobe -a fuse loop nfsv4 configfs; mount -t configfs none /sys/kernel/config; mkdir -p /etc/dac /central /shared
		for name in central shared; do mount -t nfs4 -o retry=0 ` + s.node.Address + `:/$name /$name; done`)
	if g != s.node {
		settings := fmt.Sprintf(serverSettings, g.Address) + s.settings
		if g == s.server {
			settings = "roles = ['controller', 'storage']\n" + settings
		}
		g.Run(keepState(2, "/var/lib/dac") + "cat >/etc/dac/dacd.toml <<'E'\n" + settings + "E")
	}
	g.Run("dacd " + arguments + " >/tmp/dacd.log 2>&1 &")
}

func (s site) in(t *testing.T) site {
	s.t, s.server, s.node = t, s.server.For(t), s.node.For(t)
	return s
}

func (s site) equal(got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

// job writes a script, and returns a function that spells one of Slurm's calls for it.
func (s site) job(token string, directives ...string) func(function string) string {
	s.server.Run(fmt.Sprintf("echo c1 >/tmp/nodes; cat >/tmp/%s.sh <<'E'\n#!/bin/sh\n%s\nE", token, strings.Join(directives, "\n")))
	return func(function string) string {
		flags := map[string]string{
			"setup": " --caller SLURM --user 61001 --groupid 61001 --capacity flash:0", "pre_run": " --nodehostnamefile /tmp/nodes",
		}
		return fmt.Sprintf("dacctl --function %s --token %s --job /tmp/%[2]s.sh%s\n", function, token, flags[function])
	}
}
