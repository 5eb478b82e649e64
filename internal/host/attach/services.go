package attach

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/network/fabrics"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
	"dataaccelerator/internal/service/all"
)

// bufferEntry, in a job's state directory, holds the id of its buffer, for a detach that has no order to go by.
const bufferEntry = "buffer"

func (n Node) forServices(token string) service.Node {
	return service.Node{Host: thisHost{}, Name: n.Name, MountRoot: n.MountRoot, Token: token, StateDir: filepath.Join(n.ExtrasDir, token)}
}

func (n Node) attachService(ctx context.Context, t protocol.MountTask, a *protocol.Attachment) error {
	s, err := all.Services.Find(a.Name)
	if err != nil {
		return err
	}
	attacher, ok := s.(service.Attacher)
	if !ok {
		return fmt.Errorf("in this host's dacd, the %s service has nothing to attach; upgrade it", a.Name)
	}
	node := n.forServices(t.Token)
	node.Buffer = t.Attachments.Own().ID
	if err := os.MkdirAll(node.StateDir, 0o700); err != nil {
		return err
	}
	if _, err := backend.WritePrivate(node.State(bufferEntry), string(node.Buffer)); err != nil {
		return err
	}
	user, err := account.OfJob(ctx, t.Owner)
	if err != nil {
		return err
	}
	return attacher.Attach(ctx, node, user, a.Settings)
}

// detachServices runs the Detach of every service, whatever became of the others' and of its own Attach.
// A job that neither asks for a service nor has a state directory is spared that.
func (n Node) detachServices(ctx context.Context, t protocol.MountTask) error {
	if n.ExtrasDir == "" { // these are a mover's mounts
		return nil
	}
	node := n.forServices(t.Token)
	asked := slices.ContainsFunc(t.Attachments, func(a protocol.Attachment) bool { return a.Kind == protocol.ServiceAttachment })
	if _, err := os.Stat(node.StateDir); errors.Is(err, fs.ErrNotExist) && !asked {
		return nil
	}
	id, _ := os.ReadFile(node.State(bufferEntry)) // no service is attached before it is written
	node.Buffer = model.ID(id)
	var failures error
	for _, s := range slices.Backward(all.Services) {
		if attacher, ok := s.(service.Attacher); ok {
			failures = errors.Join(failures, attacher.Detach(ctx, node))
		}
	}
	if failures != nil {
		return failures
	}
	return os.RemoveAll(node.StateDir)
}

// thisHost implements service.Host.
type thisHost struct{}

func programOf(p service.Program) backend.Program {
	return backend.Program{Name: p.Name, Package: p.Package, Dir: p.Dir}
}

func (thisHost) Find(p service.Program) (string, error) { return programOf(p).Path() }

func (thisHost) Execute(ctx context.Context, p service.Program, args ...string) error {
	_, err := backend.Execute(ctx, programOf(p).With(args...))
	return err
}

func (thisHost) MakeDir(path string, owner model.User, mode fs.FileMode) error {
	return backend.MakeDir(path, owner, mode)
}

func (thisHost) OpenRemote(ctx context.Context, buffer model.ID, where model.NodeDevice, number int) (*os.File, error) {
	return fabrics.Open(ctx, buffer, where, fabrics.Kind(number))
}

func (thisHost) DisconnectRemote(buffer model.ID) error {
	if buffer == "" {
		return nil
	}
	return fabrics.Disconnect(buffer)
}
