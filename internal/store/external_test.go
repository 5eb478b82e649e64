package store

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/need"
	"dataaccelerator/test/rig"
)

// startEtcd runs a real etcd with mutual TLS, on Unix sockets in a directory of its own.
func startEtcd(t *testing.T) External {
	etcd, dir := need.Program(t, "etcd", "etcd-server"), rig.Self().TempDir(t)
	cert, key := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	rig.Start(t, exec.Command(need.Program(t, "openssl", "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes",
		"-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key)).Expect(0)
	cmd := exec.Command(etcd, "--listen-peer-urls", "unix://localhost:2", "--listen-client-urls", "unixs://localhost:1",
		"--advertise-client-urls", "unixs://localhost:1", "--cert-file", cert, "--key-file", key, "--client-cert-auth", "--trusted-ca-file", cert)
	cmd.Dir = dir
	rig.Start(t, cmd).AwaitOutput("serving client requests")
	return External{
		Endpoints: []string{"unixs://" + dir + "/localhost:1"}, CA: cert, Cert: cert, Key: key,
		Cluster: "one", Holder: "first", Lease: 10 * time.Second,
	}
}

func TestOnlyOneControllerWritesToAnExternalEtcd(t *testing.T) {
	e, lost := startEtcd(t), make(chan error, 2)
	first, stop, err := e.Open(t.Context(), func(err error) { lost <- err })
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	put := func(name string) error {
		return first.Commit(t.Context(), []Change{Hosts.Put(name, &buffer.Host{Name: name})})
	}
	if err := put("early"); err != nil {
		t.Fatal(err)
	}

	rival, foreign, distrustful := e, e, e
	rival.Lease, foreign.Cluster, distrustful.CA = time.Second, "two", ""
	for want, other := range map[string]External{"another controller": rival, "another cluster": foreign, "unknown authority": distrustful} {
		if _, _, err := other.Open(t.Context(), func(error) {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	if _, err := first.kv.Delete(t.Context(), lockKey); err != nil { // as the end of the lease does
		t.Fatal(err)
	}
	second, stopSecond, err := e.Open(t.Context(), func(error) {})
	if err != nil {
		t.Fatal(err)
	}
	defer stopSecond()
	if err := put("late"); !errors.Is(err, ErrLockLost) || len(lost) == 0 {
		t.Errorf("a write without the lock gave %v, and %d alarms", err, len(lost))
	}
	if hosts, err := Hosts.Load(t.Context(), second); err != nil || len(hosts) != 1 || hosts[0].Name != "early" {
		t.Errorf("the successor found %v, %v", hosts, err)
	}
}
