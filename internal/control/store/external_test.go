package store

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

// startEtcd runs a real etcd with mutual TLS, on Unix sockets in a directory of its own.
func startEtcd(t *testing.T, flags ...string) External {
	t.Parallel()
	etcd, dir := need.Program(t, "etcd", "etcd-server"), rig.Self().TempDir(t)
	cert, key := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	rig.Start(t, exec.Command(need.Program(t, "openssl", "openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key)).Expect(0)
	cmd := exec.Command(etcd, "--listen-peer-urls", "unix://localhost:2", "--listen-client-urls", "unixs://localhost:1",
		"--advertise-client-urls", "unixs://localhost:1", "--cert-file", cert, "--key-file", key, "--client-cert-auth", "--trusted-ca-file", cert)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Dir = dir
	rig.Start(t, cmd).AwaitOutput("serving client requests")
	return External{Endpoints: []string{"unixs://" + dir + "/localhost:1"}, CA: cert, Cert: cert, Key: key, Cluster: "one"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func putHost(t *testing.T, term *Term, name string) error {
	return term.Commit(t.Context(), []Change{Hosts.Put(name, &model.Host{Name: name})})
}

// campaign stands as a daemon that has just started.
func campaign(t *testing.T, e External, name string, leaderIs func(Candidate)) *Term {
	election, err := e.Connect(t.Context())
	must(t, err)
	t.Cleanup(election.Close)
	term, err := election.Campaign(t.Context(), Candidate{Name: name, Identity: name}, leaderIs)
	must(t, err)
	return term
}

func TestAnotherClustersEtcdIsRefused(t *testing.T) {
	e := startEtcd(t)
	campaign(t, e, "first", nil)
	foreign, distrustful := e, e
	foreign.Cluster, distrustful.CA = "two", ""
	for want, other := range map[string]External{"another cluster": foreign, "unknown authority": distrustful} {
		if _, err := other.Connect(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestADeposedLeaderCannotWrite(t *testing.T) {
	e := startEtcd(t)
	first := campaign(t, e, "first", nil)
	must(t, putHost(t, first, "early"))
	var waitedFor string
	second := campaign(t, e, "second", func(leader Candidate) {
		waitedFor = leader.Name
		_, err := first.kv.Delete(t.Context(), leaderKey) // as the end of the lease does
		must(t, err)
	})
	if err := putHost(t, first, "late"); !errors.Is(err, ErrDeposed) || first.Life.Err() == nil {
		t.Errorf("a write without the lease gave %v, and its term's life %v", err, first.Life.Err())
	}
	if hosts, err := Hosts.Load(t.Context(), second.Store); err != nil || len(hosts) != 1 || hosts[0].Name != "early" {
		t.Errorf("the successor found %v, %v", hosts, err)
	}
	if waitedFor != "first" || second.Number <= first.Number {
		t.Errorf("after %q, term %d followed %d", waitedFor, second.Number, first.Number)
	}

	restarted := campaign(t, e, "second", func(Candidate) { t.Error("a daemon waited for its own dead lease") })
	must(t, putHost(t, restarted, "again"))
	if err := putHost(t, second, "dead"); !errors.Is(err, ErrDeposed) {
		t.Errorf("the earlier daemon's write gave %v", err)
	}
}

func TestAWriteThatArrivesLateUndoesNothing(t *testing.T) {
	term := campaign(t, startEtcd(t), "only", nil)
	fence, operations := term.fence(Hosts.Delete("kept"))
	must(t, putHost(t, term, "kept"))
	_, err := term.kv.Txn(t.Context()).If(fence...).Then(operations...).Commit()
	must(t, err)
	if hosts, err := Hosts.Load(t.Context(), term.Store); err != nil || len(hosts) != 1 {
		t.Errorf("found %v, %v", hosts, err)
	}
}
