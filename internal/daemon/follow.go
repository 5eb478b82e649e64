package daemon

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"time"

	"dataaccelerator/internal/agent"
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/link"
	"dataaccelerator/internal/wake"
)

// viewPeriod is how soon an admin host's copy shows a change that was asked for elsewhere.
const viewPeriod = 2 * time.Second

// follow serves as a host that has joined. It needs no controller to start.
func (m *member) follow(ctx context.Context) error {
	if err := m.checkCertificate(); err != nil {
		return err
	}
	self, _ := m.identity.Host()
	membership, client := m.identity.Membership(), link.NewClient(m.identity)
	p := newProcess(ctx, m.dir, self)
	defer p.close()
	machine, err := m.machine(p, membership.Authority, client.LocalIP)
	if err != nil {
		return err
	}
	a := agent.New(p.ctx, machine)
	p.parts.Go(func() { client.Follow(p.ctx, a.Follow); a.Wait() })
	p.parts.Go(func() { m.identity.KeepFresh(p.ctx, client.Renew) })

	called := wake.New()
	if self.Is(buffer.AdminRole) {
		p.parts.Go(func() { keepView(p.ctx, client, m.dir.socket(), called) })
	}
	_, err = p.serveLocally(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client.ServeHTTP(w, r)
		called.Set()
	}))
	if err != nil {
		return err
	}
	slog.Info("ready", "socket", m.dir.socket(), "host", self.Name, "roles", self.Roles, "controller", membership.Controller)
	return p.wait()
}

// keepView saves the answers that Slurm gets while the controller is away, at
// once after each of this host's calls.
func keepView(ctx context.Context, client *link.Client, socket string, called wake.Signal) {
	var saved api.View
	for ctx.Err() == nil {
		// The link logs an absent controller.
		if view, err := client.View(ctx); err == nil && !reflect.DeepEqual(view, saved) {
			if err := api.SaveView(socket, view); err != nil {
				slog.Error("cannot save the copy that answers Slurm while the controller is away", "error", err)
			} else {
				saved = view
			}
		}
		select {
		case <-called:
		case <-time.After(viewPeriod):
		case <-ctx.Done():
		}
	}
}
