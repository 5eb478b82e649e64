package daemon

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/directory"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/host/agent"
	"dataaccelerator/internal/host/attach"
	"dataaccelerator/internal/model"
)

// A process is the running parts of one daemon. The first to fail stops the
// rest. Stopping leaves buffers, their servers and their mounts as they are.
type process struct {
	dir  stateDir
	self model.Host

	parent, ctx context.Context
	stop        context.CancelCauseFunc
	parts       sync.WaitGroup
	closeStore  func()
}

func newProcess(ctx context.Context, dir stateDir, self model.Host) *process {
	p := &process{dir: dir, self: self, parent: ctx}
	p.ctx, p.stop = context.WithCancelCause(ctx)
	return p
}

func (p *process) start(part func() error) {
	p.parts.Go(func() {
		if err := part(); err != nil {
			p.stop(err)
		}
	})
}

// announce tells the log and any service manager that the socket answers.
func (p *process) announce(facts ...any) {
	slog.Info("ready", append([]any{"socket", p.dir.socket()}, facts...)...)
	if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
		slog.Warn("cannot tell systemd that dacd is ready", "error", err)
	}
}

// wait returns the failure that stopped the process, or nil if it was asked to stop.
func (p *process) wait() error {
	<-p.ctx.Done()
	if err := context.Cause(p.ctx); p.parent.Err() == nil && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (p *process) close() {
	p.stop(nil)
	p.parts.Wait()
	if p.closeStore != nil {
		p.closeStore()
	}
}

func (p *process) embedStore() (records *store.Store, err error) {
	if err := makeDirs(0o700, p.dir.etcd()); err != nil {
		return nil, err
	}
	records, p.closeStore, err = store.Embed(p.ctx, p.dir.etcd())
	return records, err
}

// machine returns this host with what needs neither drives nor root.
func (p *process) machine() *agent.Host {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no restart is noticed
	return &agent.Host{
		Name: p.self.Name, Backends: map[string]backend.Backend{directory.Name: directory.Backend{}},
		StagingDir: p.dir.staging(), JournalDir: p.dir.journals(), AttachedDir: p.dir.attached(), ExtrasDir: filepath.Join(p.dir.path, "extras"),
		ClaimsDir: p.dir.claims(), TermFile: filepath.Join(p.dir.path, "term"), Boot: string(bytes.TrimSpace(boot)),
		Gauge: attach.Gauge,
	}
}

// startAgent returns an agent whose tasks last as long as the process.
func (p *process) startAgent(machine agent.Machine) *agent.Agent {
	a := agent.New(p.ctx, machine)
	p.parts.Go(a.Wait)
	return a
}

// startController runs the controller, with this host as a member that follows it through a pipe.
func (p *process) startController(records *store.Store, settings server.Settings, a *agent.Agent) (*server.Controller, error) {
	settings.Self = p.self.Name
	settings.SaveView = func(v api.View) error { return api.SaveView(p.dir.socket(), v) }
	control, err := server.Open(p.ctx, records, settings)
	if err != nil {
		return nil, err
	}
	p.parts.Go(control.Run)
	if err := control.Enrol(p.ctx, p.self); err != nil {
		return nil, err
	}
	controllerEnd, hostEnd := protocol.Pipe(p.ctx)
	// A pipe breaks only when the process stops.
	p.parts.Go(func() { _ = control.ServeHost(p.ctx, p.self.Name, controllerEnd) })
	p.start(func() error { return a.Follow(p.ctx, hostEnd) })
	return control, nil
}

// serveLocally opens the host's socket.
func (p *process) serveLocally(handler http.Handler, isOperator func(uid uint32) bool) (*localServer, error) {
	local, err := listenLocally(p.dir.socket(), api.Caller{Host: p.self.Name, Roles: p.self.Roles}, handler, func(caller api.Caller) bool {
		return int(caller.UID) == os.Geteuid() || caller.UID == 0 || isOperator(caller.UID)
	})
	if err == nil {
		p.start(func() error { return local.serve(p.ctx) })
	}
	return local, err
}
