package firewall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
)

// TestMain has given this process a network namespace of its own, so this test needs no host.
func TestAnNftThatHangsFailsOnlyItsOwnTask(t *testing.T) {
	need.Root(t)
	program := need.Program(t, "nft", "nftables")
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	// For one volume, a child that survives the kill keeps nft's output open until the pipe is closed.
	script := fmt.Sprintf(`#!/bin/sh
input=$(/bin/cat)
case $input in *volume_stuck*) /bin/cat %s; exit 1;; esac
echo "$input" | %s "$@"
`, pipe, program)
	if err := errors.Join(unix.Mkfifo(pipe, 0o600), os.WriteFile(filepath.Join(dir, "nft"), []byte(script), 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	wanted = newRuleset()
	usual := nftLimit
	nftLimit = 2 * time.Second
	t.Cleanup(func() { nftLimit = usual })

	stuck := make(chan error)
	go func() { stuck <- Admit(t.Context(), "stuck", []int{61000}, clientAt) }()
	hanging, err := os.OpenFile(pipe, os.O_WRONLY, 0) // this returns once the child has opened it
	if err != nil {
		t.Fatal(err)
	}
	defer hanging.Close()

	if err := Admit(t.Context(), "other", []int{61001}, clientAt); err != nil {
		t.Errorf("another volume's admission gave %v", err)
	}
	if err := <-stuck; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the admission that hung gave %v", err)
	}
	rules, err := exec.Command(program, "list ruleset").Output()
	if err != nil || !strings.Contains(string(rules), "61001 : jump volume_other") || wanted.admissions["stuck"] != nil {
		t.Errorf("the admissions are %v, and the rules (%v):\n%s", wanted.admissions, err, rules)
	}
}

func TestTheWaitForATurnEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRuleset()
		if err := r.lock(t.Context()); err != nil {
			t.Fatal(err)
		}
		hasty, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, c := range []struct {
			ctx   context.Context
			waits time.Duration
		}{{hasty, time.Second}, {t.Context(), 3 * nftLimit}} {
			began := time.Now()
			if err := r.lock(c.ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != c.waits {
				t.Errorf("after %s it gave %v, want a timeout after %s", time.Since(began), err, c.waits)
			}
		}
	})
}
