package sim

import (
	"context"
	"net"
	"net/http"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/admin"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

// ClientFor opens a socket whose calls all come from caller. It serves the present controller until ctx ends.
func (r *Room) ClientFor(ctx context.Context, caller api.Caller, socket string) (*api.Client, error) {
	listener, err := api.Listen(socket, 0o600)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	handler := admin.Admin{Controller: r.control, Store: r.records}.Handler()
	r.mu.Unlock()
	web := &http.Server{Handler: handler, ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
		return api.WithCaller(ctx, caller)
	}}
	go func() { _ = web.Serve(listener) }() // it ends only by Close
	context.AfterFunc(ctx, func() { web.Close() })
	return api.NewClient(socket, 0), nil
}

// AddHost joins a host beyond the Spec's, named by a letter and a number. The caller must Stop it.
func (r *Room) AddHost(name string, roles ...model.Role) error {
	r.mu.Lock()
	control := r.control
	r.mu.Unlock()
	if err := control.Enrol(r.life, model.Host{Name: name, Roles: roles}); err != nil {
		return err
	}
	if err := r.StartHost(name); err != nil {
		return err
	}
	return r.AwaitHosts()
}

// Records returns the present controller's records of the buffers that are not released.
func (r *Room) Records() []*model.Buffer {
	r.mu.Lock()
	control := r.control
	r.mu.Unlock()
	return server.Read(control, (*state.Core).Buffers)
}
