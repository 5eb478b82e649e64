package backendtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// Replay repeats the calls of a run in guests, and answers each command as the real program did.
// Each call must end as it did there, without a command that the run lacked, and not before its last answer.
// With formats, the backend gets loop devices in place of the recorded paths. Only one Replay can run at a time.
func Replay(t *testing.T, s Subject, path string, formats bool) {
	need.Root(t)
	if os.Getenv(roleVariable) != testsRole {
		t.Fatal("TestMain must call backendtest.Main")
	}
	text, err := os.ReadFile(path)
	Must(t, err, unix.Mount("guests", GuestDir, "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { Must(t, unix.Unmount(GuestDir, unix.MNT_DETACH)) })
	drives := &loopDrives{t: t, paths: map[string]string{}}
	for line := range strings.Lines(string(text)) {
		var step Step
		Must(t, json.Unmarshal([]byte(line), &step))
		device := func(_ context.Context, slice model.Slice) (string, error) { return step.Devices[slice.Number], nil }
		if formats {
			device = drives.device
		}
		if err := step.replay(t, s, device); err != nil {
			t.Fatalf("%s on %s: %v\nThe real run ended:\n%s", step.Method, step.Host, err, step.summary())
		}
	}
}

func (step Step) replay(t *testing.T, s Subject, device func(context.Context, model.Slice) (string, error)) error {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	network := step.Network
	dir := filepath.Join(GuestDir, step.Host, "state")
	if network == nil {
		network = guestNetwork(step.Host)
	}
	p := &player{left: slices.Clone(step.Exchanges), last: map[string]Exchange{}, repeats: map[string]int{}, giveUp: cancel}
	b, err := s.New(ctx, backend.Host{
		Name: step.Host, Dir: dir, Device: device, Execute: p.answer, Pause: time.Millisecond,
		Network: func() (backend.Network, error) { return *network, nil },
	})
	Must(t, err, os.MkdirAll(dir, 0o700))
	step.Limit = 0
	err = step.make(ctx, b)
	switch {
	case p.unknown != "":
		return fmt.Errorf("the real programs were never asked: %s; if that is meant, record the run again", p.unknown)
	case err == nil && step.Refusal == "" && len(p.left) > 0:
		return fmt.Errorf("it ended without: %s", p.left[0].Command)
	}
	return err
}

// A player gives each command its answers in turn, and then its last one until the call gives up.
type player struct {
	mu      sync.Mutex
	left    []Exchange
	last    map[string]Exchange
	repeats map[string]int
	unknown string
	giveUp  func()
}

func (p *player) answer(ctx context.Context, c backend.Command) (string, error) {
	const pollsThatProveNothingChanges = 5
	p.mu.Lock()
	defer p.mu.Unlock()
	text := c.String()
	e, known := p.last[text]
	if i := slices.IndexFunc(p.left, func(e Exchange) bool { return e.Command == text }); i >= 0 {
		e = p.left[i]
		p.last[text] = p.left[i]
		p.left = slices.Delete(p.left, i, i+1)
	} else {
		p.repeats[text]++
		if !known {
			p.unknown = text
			p.giveUp()
			return "", context.Canceled
		} else if p.repeats[text] > pollsThatProveNothingChanges && len(p.left) == 0 || p.repeats[text] > 50 {
			p.giveUp()
		}
	}
	switch {
	case e.Unfinished:
		if p.repeats[text] > 0 || len(p.left) == 0 { // the real call had run out of time
			p.giveUp()
		}
		return "", fmt.Errorf("%s has not finished: %w", c.Name, context.DeadlineExceeded)
	case e.Status != 0:
		return e.Output, &backend.ExitError{Program: c.Name, Status: e.Status, Output: e.Output}
	}
	return e.Output, ctx.Err()
}

// loopDrives gives each partition a loop device of its own.
type loopDrives struct {
	t     testing.TB
	mu    sync.Mutex
	paths map[string]string
}

func (l *loopDrives) device(_ context.Context, s model.Slice) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := fmt.Sprint(s.Drive, " ", s.Number)
	if l.paths[key] == "" {
		l.paths[key] = newDrive(l.t, os.TempDir(), s.Length)
	}
	return l.paths[key], nil
}
