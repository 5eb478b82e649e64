package agent

import (
	"context"
	"fmt"
	"log/slog"

	"dataaccelerator/internal/api/protocol"
)

// A guarding is one run of Host.Guard, for one version of the site's settings.
type guarding struct {
	site protocol.Site
	// life is the daemon's context. Many tasks wait for one run, so none of them may cancel it.
	life context.Context
	// err is set before done is closed.
	done chan struct{}
	err  error
}

// failed reports, without waiting, whether the run has ended with an error.
func (g *guarding) failed() bool {
	select {
	case <-g.done:
		return g.err != nil
	default:
		return false
	}
}

// startGuarding closes a site's ports in the background. The caller holds h.mu.
func (h *Host) startGuarding(life context.Context, site protocol.Site) {
	previous := h.guarding
	g := &guarding{site: site, life: life, done: make(chan struct{})}
	h.guarding = g
	go func() {
		defer close(g.done)
		if previous != nil {
			<-previous.done // older rules must not be applied over newer ones
		}
		if h.Guard == nil || h.latestGuarding() != g {
			return
		}
		if err := h.Guard(life, site); err != nil {
			g.err = fmt.Errorf("close the buffers' ports: %w", err)
			slog.Error("this host will neither serve nor mount buffers", "error", g.err)
		}
	}()
}

func (h *Host) latestGuarding() *guarding {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.guarding
}

// currentSite returns the settings at once, whether or not the ports are closed.
func (h *Host) currentSite() protocol.Site {
	if g := h.latestGuarding(); g != nil {
		return g.site
	}
	return protocol.Site{}
}

// guardedSite returns the settings once their ports are closed, or with an error if they cannot be.
// If the last run of Guard has failed, it tries again.
func (h *Host) guardedSite(ctx context.Context) (protocol.Site, error) {
	h.mu.Lock()
	if g := h.guarding; g == nil {
		h.startGuarding(context.WithoutCancel(ctx), protocol.Site{})
	} else if g.failed() {
		h.startGuarding(g.life, g.site)
	}
	h.mu.Unlock()
	for {
		g := h.latestGuarding()
		select {
		case <-g.done:
		case <-ctx.Done():
			return g.site, context.Cause(ctx)
		}
		if g.err != nil || h.latestGuarding() == g {
			return g.site, g.err
		}
	}
}
