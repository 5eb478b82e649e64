package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/app/web"
)

// serveStatus shows what this host's own socket tells it.
func (p *process) serveStatus(c config.Status, isOperator func(uid uint32) bool) error {
	if c.Listen == "" {
		return nil
	}
	client := api.NewClient(p.dir.socket(), 0)
	server := &web.Server{
		Self:         p.self.Name,
		Overview:     func(ctx context.Context) (api.Overview, error) { return api.GetOverview.Call(ctx, client, api.Empty{}) },
		StoreProblem: p.health.Problem,
		IsOperator:   func(uid uint32) bool { return isOwnOrRoot(uid) || isOperator(uid) },
	}
	listener, err := server.Listen(c.Listen, c.TokenFile, c.Cert, c.Key)
	if errors.Is(err, syscall.EADDRINUSE) && c.Listen == config.DefaultStatus && p.self.Name != standaloneHost {
		// Any user can take that port, and that must not keep the controller from starting.
		slog.Warn("there is no status page; change listen under [status]", "error", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("serve the status page: %w", err)
	}
	slog.Info("status page", "address", listener.Addr().String())
	p.start(func() error { return server.Serve(p.ctx, listener) })
	return nil
}
