package attach

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
	"dataaccelerator/internal/service/all"
)

// A marker keeps a file of its name beside the job's mount point.
type marker struct {
	name                 string
	attachErr, detachErr error
}

func (m *marker) Name() string                        { return m.name }
func (*marker) Uses(model.Request) []model.ServiceUse { return nil }

func (m *marker) Attach(_ context.Context, n service.Node, _ account.Account, _ json.RawMessage) error {
	return errors.Join(os.WriteFile(n.Beside(m.name), nil, 0o600), m.attachErr)
}

func (m *marker) Detach(_ context.Context, n service.Node) error {
	if m.detachErr != nil {
		return m.detachErr
	}
	return files.Remove(n.Beside(m.name))
}

// withMarkers adds them to the real services, and returns a node and a task that asks for them.
func withMarkers(t *testing.T, markers ...*marker) (Node, protocol.MountTask) {
	listed := all.Services
	t.Cleanup(func() { all.Services = listed })
	task := protocol.MountTask{Job: protocol.Job{Token: "7", Owner: model.User{UID: uint32(os.Geteuid())}}}
	for _, m := range markers {
		all.Services = append(slices.Clip(all.Services), m)
		task.Attachments = append(task.Attachments, protocol.Attachment{Kind: protocol.ServiceAttachment, Name: m.name})
	}
	return Node{Name: "c1", MountRoot: t.TempDir(), ExtrasDir: t.TempDir()}, task
}

func expectEntries(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, _ := filepath.Glob(dir + "/*") // the pattern is sound
	for i := range got {
		got[i] = filepath.Base(got[i])
	}
	if !slices.Equal(got, want) {
		t.Errorf("the directory has %q, want %q", got, want)
	}
}

func TestEveryServiceIsDetachedWhateverBecameOfTheOthers(t *testing.T) {
	broken := errors.New("broken")
	second := &marker{name: "b", attachErr: broken, detachErr: broken}
	n, task := withMarkers(t, &marker{name: "a"}, second, &marker{name: "c"})
	if err := n.Attach(t.Context(), task); !errors.Is(err, broken) {
		t.Fatalf("attach: %v", err)
	}
	expectEntries(t, n.MountRoot, "7_job_a", "7_job_b")
	// The third never ran this time, but an earlier attempt may have left something.
	if err := os.WriteFile(model.Beside(n.MountRoot, "7", "c"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := n.Detach(t.Context(), task); !errors.Is(err, broken) {
		t.Fatalf("detach: %v", err)
	}
	expectEntries(t, n.MountRoot, "7_job_b")

	// A sweep has no order to go by.
	second.detachErr = nil
	if err := n.Detach(t.Context(), protocol.MountTask{Job: task.Job}); err != nil {
		t.Fatal(err)
	}
	expectEntries(t, n.MountRoot)
	expectEntries(t, n.ExtrasDir)
}

func TestAServiceThatStillUsesTheBufferKeepsItsMounts(t *testing.T) {
	n, task := withMarkers(t, &marker{name: "a", detachErr: service.ErrInUse})
	if err := os.Symlink("somewhere", model.PrivateLink(n.MountRoot, "7")); err != nil {
		t.Fatal(err)
	}
	if err := n.Detach(t.Context(), task); !errors.Is(err, service.ErrInUse) || !errors.Is(err, backend.ErrUnflushed) {
		t.Errorf("detach: %v", err)
	}
	expectEntries(t, n.MountRoot, "7_job_private")
}
