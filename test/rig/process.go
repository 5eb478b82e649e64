package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is for a slow, busy machine; tests that pass never use it up.
// Do not raise it: the product's own limits on a step and on lingering processes would then end a hang unseen.
const Patience = 2 * time.Minute

// A Process is a program that a test started.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr string
	done           chan struct{}
}

// A Result is how a Process ended. Status is -1 after a signal.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Start starts cmd, and kills it when the test ends. Output goes to files, so
// it can be read meanwhile and a surviving child cannot hold up Wait.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	dir := t.TempDir()
	p := &Process{t, cmd, filepath.Join(dir, "stdout"), filepath.Join(dir, "stderr"), make(chan struct{})}
	create := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	stdout, stderr := create(p.stdout), create(p.stderr)
	defer stdout.Close()
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Result has the status
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Signal(syscall.SIGKILL)
		p.Wait()
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Output returns what has been printed so far: stdout, then stderr.
func (p *Process) Output() string { return p.read(p.stdout) + p.read(p.stderr) }

func (p *Process) read(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		p.t.Error(err)
	}
	return string(data)
}

// AwaitOutput waits until the process has printed text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, p.cmd.String()+" prints "+text, func() bool {
		running := p.Running()
		found := strings.Contains(p.Output(), text)
		if !found && !running {
			p.t.Fatalf("%s ended without printing %q:\n%s", p.cmd, text, p.Output())
		}
		return found
	})
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("%s still runs after %s:\n%s", p.cmd, Patience, p.Output())
	}
	return Result{p.cmd.ProcessState.ExitCode(), p.read(p.stdout), p.read(p.stderr)}
}

// Expect waits, and requires the exit status and each text on stdout or stderr.
func (p *Process) Expect(status int, texts ...string) Result {
	p.t.Helper()
	result := p.Wait()
	if result.Status != status {
		p.t.Fatalf("%s: exit status %d, want %d:\n%s", p.cmd, result.Status, status, p.Output())
	}
	for _, text := range texts {
		if !strings.Contains(p.Output(), text) {
			p.t.Fatalf("%s did not print %q:\n%s", p.cmd, text, p.Output())
		}
	}
	return result
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain until %s", Patience, what)
		}
	}
}
