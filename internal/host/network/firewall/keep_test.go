package firewall

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// guardedServer returns a pair in which only the server's rules are this process's.
func guardedServer(t *testing.T) (server, client *host) {
	server, client = pair(t)
	wanted = newRuleset()
	server.guard(site, true)
	server.admit("gone", []int{61002}, clientAt...)
	server.admit("a", []int{61000, 61001}, clientAt...)
	server.admit("b", []int{61001}, "192.0.2.9")
	server.revoke("gone")
	return server, client
}

func (h *host) examine() (findings []model.Finding) {
	h.must(func() error { findings = Examine(h.t.Context()); return nil })
	return findings
}

// keep runs Keep on another thread in the host's namespace.
func (h *host) keep() {
	var network *os.File
	h.must(func() (err error) { network, err = os.Open("/proc/thread-self/ns/net"); return err })
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			Keep(ctx)
		}
		ended <- errors.Join(err, network.Close())
	}()
	h.t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			h.t.Error(err)
		}
	})
}

func TestRulesComeBack(t *testing.T) {
	server, client := guardedServer(t)
	server.keep()
	rules := func() int { return strings.Count(server.run("nft list ruleset"), "\n") }
	want := rules()
	for _, damage := range []string{
		"flush ruleset", "delete table " + table, "flush table " + table, "flush chain " + table + " output", "add table " + table + " { flags dormant ; }",
		"insert rule " + table + " input accept", "flush set " + table + " volume_a_4", "flush map " + table + " ports",
	} {
		server.run("nft " + damage)
		for deadline := time.Now().Add(time.Minute); rules() != want; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("after %q the rules are:\n%s", damage, server.run("nft list ruleset"))
			}
		}
		client.reaches(root, serverAt, 999, 61000, 61003)
		server.reaches(user, serverAt, 999, 61003)
	}
}

func TestConnectionsFromAGapEnd(t *testing.T) {
	server, client := guardedServer(t)
	server.run("nft flush ruleset")
	connections := map[string]net.Conn{}
	for _, address := range serverAt {
		for name, c := range map[string]struct {
			from      *host
			uid, port int
		}{
			"stays: a peer": {client, root, 61000}, "stays: root": {server, root, 61001}, "stays: another port": {server, user, 61003},
			"ends: a stranger": {client, root, 61001}, "ends: a user": {server, user, 61000},
		} {
			conn, err := c.from.dial(c.uid, address, c.port)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			connections[name+" at "+address] = conn
		}
	}
	// An admission must not make the rest of the table pass for right.
	server.admit("c", []int{61002}, "192.0.2.9")
	server.examine()
	client.reaches(root, serverAt, 999, 61000, 61003)
	for name, conn := range connections {
		ends, patience := strings.HasPrefix(name, "ends"), 10*time.Millisecond
		if ends {
			patience = 20 * time.Second
		}
		_ = conn.SetReadDeadline(time.Now().Add(patience)) // the read shows a failure
		if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) == ends {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestExamineTellsOfMissingRules(t *testing.T) {
	server, _ := guardedServer(t)
	expect := func(problem string) {
		t.Helper()
		if got := server.examine(); problem == "" && got != nil || !strings.Contains(fmt.Sprint(got), problem) {
			t.Errorf("got %v, want %q", got, problem)
		}
	}
	expect("")
	server.run("nft add table inet site")
	expect("")
	server.run("nft flush chain " + table + " input")
	expect("were missing")
	expect("")

	server.run("nft flush ruleset")
	program, err := exec.LookPath("nft")
	dir := t.TempDir()
	readOnly := "#!/bin/sh\n[ $# = 1 ] || exit 1\nexec " + program + ` "$1"`
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "nft"), []byte(readOnly), 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	expect("are missing, and cannot be put back")
}
