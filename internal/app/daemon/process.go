package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend/registry"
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
	// health is that of the store, on a controller.
	health *store.Health

	parent, ctx context.Context
	stop        context.CancelCauseFunc
	parts       sync.WaitGroup
	closeStore  func()
}

func newProcess(ctx context.Context, dir stateDir, self model.Host) *process {
	p := &process{dir: dir, self: self, health: new(store.Health), parent: ctx}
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

// explain returns the cause of a failure to start, which is often not the error that shows first.
func (p *process) explain(err error) error {
	if p.ctx.Err() != nil {
		return cmp.Or(p.wait(), err)
	}
	return p.dir.explain(err)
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
		return nil, p.dir.explain(err)
	}
	records, p.closeStore, err = store.Embedded{Dir: p.dir.etcd(), Health: p.health, Died: p.stop}.Start(p.ctx)
	return records, err
}

// machine returns this host with what needs neither drives nor root.
func (p *process) machine() *agent.Host {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no restart is noticed
	return &agent.Host{
		Name: p.self.Name, Backends: registry.OpenWithoutDrives(),
		StagingDir: p.dir.staging(), JournalDir: p.dir.journals(), AttachedDir: p.dir.attached(), ClaimsDir: p.dir.claims(),
		ExtrasDir: filepath.Join(p.dir.path, "extras"), TermFile: filepath.Join(p.dir.path, "term"),
		Boot: string(bytes.TrimSpace(boot)), Gauge: attach.Gauge,
	}
}

// startAgent returns an agent whose tasks last as long as the process.
func (p *process) startAgent(machine agent.Machine) *agent.Agent {
	a := agent.New(p.ctx, machine)
	p.parts.Go(a.Wait)
	return a
}

// enrolmentLimit is how long a controller's start waits for its first commit.
const enrolmentLimit = 5 * time.Second

// startController runs the controller, with this host as a member that follows it through a pipe.
func (p *process) startController(records *store.Store, settings server.Settings, a *agent.Agent) (*server.Controller, error) {
	settings.Self = p.self.Name
	settings.SaveView = func(v api.View) error { return api.SaveView(p.dir.socket(), v) }
	control, err := server.Open(p.ctx, records, settings)
	if err != nil {
		return nil, p.explain(err)
	}
	p.parts.Go(control.Run)
	// If the store takes no writes, the enrolment is stored later. The socket must open meanwhile, to say what is wrong.
	enrolling, cancel := context.WithTimeout(p.ctx, enrolmentLimit)
	defer cancel()
	if err := control.Enrol(enrolling, p.self); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, p.explain(err)
	}
	controllerEnd, hostEnd := protocol.Pipe(p.ctx)
	// A pipe breaks only when the process stops.
	p.parts.Go(func() { _ = control.ServeHost(p.ctx, p.self.Name, controllerEnd) })
	p.start(func() error { return a.Follow(p.ctx, hostEnd) })
	return control, nil
}

// serveLocally opens the host's socket.
func (p *process) serveLocally(handler http.Handler, isOperator func(uid uint32) bool) (*localServer, error) {
	exempt := func(caller api.Caller) bool { return isOwnOrRoot(caller.UID) || isOperator(caller.UID) }
	local, err := listenLocally(p.dir.socket(), api.Caller{Host: p.self.Name, Roles: p.self.Roles}, handler, exempt)
	if err != nil {
		return nil, p.explain(err)
	}
	p.start(func() error { return local.serve(p.ctx) })
	return local, nil
}

func isOwnOrRoot(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }
