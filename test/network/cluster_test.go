// Package network_test runs a cluster of real daemons on loopback, with a directory pool.
package network_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

const isolated = "DAC_TEST_ISOLATED"

// TestMain starts again in a network namespace, where ports are free and no firewall is the machine's.
func TestMain(m *testing.M) {
	if os.Geteuid() == 0 && os.Getenv(isolated) == "" {
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), isolated+"=1"), os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if err := again.Run(); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	if os.Geteuid() == 0 {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			panic(err)
		}
	}
	rig.Main(m)
}

type cluster struct {
	*testing.T
	dir, settings string
	controller    *rig.Process
}

// newCluster adds settings under [controller]. Each test has its own port.
func newCluster(t *testing.T, port int, settings string) *cluster {
	need.Root(t)
	t.Parallel()
	c := &cluster{T: t, dir: rig.Self().TempDir(t)}
	c.settings = fmt.Sprintf("[storage]\ndrives = ['%s/no-drives/*']\n"+
		"[[pool]]\nbackend = 'directory'\npath = '%[1]s'\ncapacity = '1GiB'\n"+
		"[controller]\nlisten = '127.0.0.1:%d'\ncentral_roots = ['%[1]s']\nmount_root = '%[1]s/mnt'\n%[3]s", c.dir, port, settings)
	c.controller = c.serve("ctl", "init")
	return c
}

// dacd starts a host. What follows a + is in its directory's name, but not in its own.
func (c *cluster) dacd(host string, args ...string) *rig.Process {
	name, _, _ := strings.Cut(host, "+")
	state := filepath.Join(c.dir, host)
	c.must(os.WriteFile(state+".toml", fmt.Appendf(nil, "name = '%s'\nstate_dir = '%s'\n%s", name, state, c.settings), 0o600))
	return rig.Start(c.T, rig.Self().Command(filepath.Join(rig.Binaries(c.T), "dacd"), append(args, "--config", state+".toml")...))
}

func (c *cluster) serve(host string, args ...string) *rig.Process {
	p := c.dacd(host, args...)
	p.AwaitOutput("msg=ready")
	return p
}

func (c *cluster) join(host string, role model.Role) *rig.Process {
	p := c.serve(host, "join", c.token(role, time.Hour))
	p.AwaitOutput("msg=connected")
	return p
}

func (c *cluster) token(role model.Role, lifetime time.Duration) string {
	response, err := call(c, "ctl", api.NewToken, api.TokenRequest{Roles: []model.Role{role}, Lifetime: lifetime})
	c.must(err)
	return response.Token
}

func (c *cluster) socket(host string) string { return filepath.Join(c.dir, host, api.SocketName) }

func (c *cluster) identity(host string) *pki.Identity {
	id, err := pki.OpenIdentity(filepath.Join(c.dir, host, "pki"))
	c.must(err)
	return id
}

func (c *cluster) dacctl(u rig.User, host string, args ...string) *rig.Process {
	cmd := u.Command(filepath.Join(rig.Binaries(c.T), "dacctl"), args...)
	cmd.Env = append(cmd.Env, api.SocketVariable+"="+c.socket(host))
	return rig.Start(c.T, cmd)
}

func call[In, Out any](c *cluster, host string, p api.Procedure[In, Out], request In) (Out, error) {
	ctx, cancel := context.WithTimeout(c.Context(), rig.Patience)
	defer cancel()
	return p.Call(ctx, api.NewClient(c.socket(host), rig.Patience), request)
}

func errorOf[T any](_ T, err error) error { return err }

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) refused(err error, text string) {
	c.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		c.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func stop(p *rig.Process) {
	p.Signal(syscall.SIGTERM)
	p.Expect(0)
}
