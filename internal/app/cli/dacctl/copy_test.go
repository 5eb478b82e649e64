package dacctl

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// copyFixture moves to a new directory with in/a and in/b, and returns the
// pattern that matches journals.
func copyFixture(t *testing.T) (journals string) {
	t.Chdir(t.TempDir())
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	if err := errors.Join(os.Mkdir("in", 0o755),
		os.WriteFile("in/a", []byte("one"), 0o644), os.WriteFile("in/b", []byte("two"), 0o644)); err != nil {
		t.Fatal(err)
	}
	return state + "/dac/copies/*"
}

func wantCopy(ctx context.Context, t *testing.T, args string, status int, printed ...string) (stdout string) {
	t.Helper()
	var out, errOut strings.Builder
	got := Main(ctx, strings.Fields("copy "+args), &out, &errOut)
	all := out.String() + errOut.String()
	for _, part := range printed {
		if got != status || !strings.Contains(all, part) {
			t.Fatalf("copy %s: status %d and %q, want %d and %q", args, got, all, status, part)
		}
	}
	return out.String()
}

func TestCopyResumesThenDropsItsJournal(t *testing.T) {
	journals := copyFixture(t)
	if err := os.MkdirAll("out/b", 0o755); err != nil {
		t.Fatal(err)
	}
	wantCopy(t.Context(), t, "in out", exit.Failed, "copied 1 file, 3B", `out/b" is a directory`)
	if err := os.Remove("out/b"); err != nil {
		t.Fatal(err)
	}
	var transfer model.Transfer
	err := json.Unmarshal([]byte(wantCopy(t.Context(), t, "--json ./in/ out/", exit.Done, "resumed_files")), &transfer)
	if err != nil || transfer.Files != 2 || transfer.Resumed != 1 {
		t.Errorf("transfer is %+v (%v)", transfer, err)
	}
	if data, _ := os.ReadFile("out/b"); string(data) != "two" {
		t.Errorf("out/b holds %q", data)
	}
	wantCopy(t.Context(), t, "absent out", exit.Failed, `"absent": no such file`)
	if left, _ := filepath.Glob(journals); len(left) > 0 {
		t.Errorf("journals remain: %v", left)
	}
}

func TestCopyUsage(t *testing.T) {
	copyFixture(t)
	wantCopy(t.Context(), t, "in", exit.Usage, "DST is missing")
	wantCopy(t.Context(), t, "in out more", exit.Usage, `"more"`)
	wantCopy(t.Context(), t, "--stall-limit=-1s in out", exit.Usage, "negative")
	wantCopy(t.Context(), t, "--stall-limit=soon in out", exit.Usage, "soon")
}

func TestCopyEscapesWhatItSkips(t *testing.T) {
	copyFixture(t)
	if err := syscall.Mkfifo("in/\x1b[2Jpipe", 0o644); err != nil {
		t.Fatal(err)
	}
	wantCopy(t.Context(), t, "in out", exit.Done, `in/\x1b[2Jpipe: a pipe`, "copied 2 files")
}

func TestCopyWithNowhereForAJournal(t *testing.T) {
	copyFixture(t)
	t.Setenv("XDG_STATE_HOME", os.DevNull)
	wantCopy(t.Context(), t, "in out", exit.Done, "cannot be resumed", "copied 2 files")
}

func TestCopyInterrupted(t *testing.T) {
	copyFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantCopy(ctx, t, "in out", exit.Failed, "interrupted; run the same command again")
}

func TestCopyPrintsWhatTheDestinationRefused(t *testing.T) {
	need.Root(t)
	copyFixture(t)
	if err := errors.Join(os.Mkdir("store", 0o755), os.Mkdir("out", 0o755)); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command(need.Program(t, "bindfs", "bindfs"), "--chmod-deny", "store", "out").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	defer func() { _ = syscall.Unmount("out", syscall.MNT_DETACH) }() // if it stays, so does the directory, which fails the test
	if err := syscall.Chmod("in/a", 0o4755); err != nil {
		t.Fatal(err)
	}
	wantCopy(t.Context(), t, "in out", 0, "copied 2 files", "warning: ", "out/a: the destination refused its mode")
}
