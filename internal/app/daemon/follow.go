package daemon

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/link"
	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/host/agent"
	"dataaccelerator/internal/model"
)

// viewPeriod is how soon an admin host's copy shows a change that was asked for elsewhere.
const viewPeriod = 2 * time.Second

// follow serves as a host that has joined. It needs no controller to start.
func (m *member) follow(ctx context.Context) error {
	if err := m.checkCertificate(); err != nil {
		return err
	}
	self, _ := m.identity.Host()
	membership := m.identity.Membership()
	client := link.NewClient(m.identity)
	p := newProcess(ctx, m.dir, self)
	defer p.close()
	machine, err := m.machine(p, membership.Authority, client.LocalIP)
	if err != nil {
		return err
	}
	p.parts.Go(func() { m.identity.KeepFresh(p.ctx, client.Renew) })
	forward := p.followLeader(client, p.startAgent(machine))
	if _, err := p.serveLocally(forward, machine.IsOperator); err != nil {
		return err
	}
	p.announce("host", self.Name, "roles", self.Roles, "controller", membership.Controller)
	return p.wait()
}

// followLeader takes orders until the process stops, and returns the handler that forwards this host's calls.
func (p *process) followLeader(client *link.Client, a *agent.Agent) http.Handler {
	p.parts.Go(func() {
		defer client.Close()
		client.Follow(p.ctx, a.Follow)
	})
	called := wake.New()
	if p.self.Is(model.AdminRole) || p.self.Is(model.ControllerRole) {
		p.parts.Go(func() { keepView(p.ctx, client, p.dir.socket(), called) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client.ServeHTTP(w, r)
		called.Set()
	})
}

// keepView saves the answers that Slurm gets while the controller is away, at
// once after each of this host's calls.
func keepView(ctx context.Context, client *link.Client, socket string, called wake.Signal) {
	var saved api.View
	failing := false
	for ctx.Err() == nil {
		// The link logs an absent controller.
		if view, err := client.View(ctx); err == nil && !reflect.DeepEqual(view, saved) {
			err := api.SaveView(socket, view)
			if err == nil {
				saved = view
			} else if !failing {
				slog.Error("cannot save the copy that answers Slurm while the controller is away; trying again", "error", err)
			}
			failing = err != nil
		}
		select {
		case <-called:
		case <-time.After(viewPeriod):
		case <-ctx.Done():
		}
	}
}
