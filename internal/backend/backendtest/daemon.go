package backendtest

import (
	"context"
	"fmt"
	"net/rpc"
	"os"
	"syscall"
	"time"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
)

// A Method names one of a backend's methods.
type Method string

// The methods.
const (
	Create  Method = "Create"
	Serve   Method = "Serve"
	Mount   Method = "Mount"
	Unmount Method = "Unmount"
	Destroy Method = "Destroy"
)

// A Call is a method and those of its arguments that it takes.
type Call struct {
	Method Method
	Volume buffer.Volume
	Path   string
	// Limit ends the call's context. Zero means a limit that no sound call reaches.
	Limit time.Duration
}

// daemon stands in for dacd, as a process that a test can kill.
type daemon struct{ backend backend.Backend }

func beDaemon(s Subject) error {
	const socket = 3
	syscall.CloseOnExec(socket)
	b, err := s.New(context.Background(), backend.Host{
		Name: os.Args[1], Dir: os.Args[2],
		Device: func(_ context.Context, slice buffer.Slice) (string, error) { return string(slice.Drive), nil },
	})
	if err != nil {
		return err
	}
	if err := rpc.RegisterName("daemon", daemon{b}); err != nil {
		return err
	}
	rpc.ServeConn(os.NewFile(socket, "test"))
	return nil
}

// Do makes one call.
func (d daemon) Do(c Call, _ *struct{}) error {
	if c.Limit == 0 {
		c.Limit = patience
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Limit)
	defer cancel()
	switch c.Method {
	case Create:
		return d.backend.Create(ctx, c.Volume)
	case Serve:
		return d.backend.Serve(ctx, c.Volume)
	case Mount:
		return d.backend.Mount(ctx, c.Volume, c.Path)
	case Unmount:
		return d.backend.Unmount(ctx, c.Path)
	case Destroy:
		return d.backend.Destroy(ctx, c.Volume)
	}
	return fmt.Errorf("no method is called %q", c.Method)
}
