package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/link"
	"dataaccelerator/internal/api/quota"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/host/agent"
	"dataaccelerator/internal/model"
)

// A controllerHost either leads or follows the one that does. Its agent's tasks and its socket outlast each change.
type controllerHost struct {
	*member
	settings           server.Settings
	agent              *agent.Agent
	listen, advertised string
	handler            handlerSwitch
}

// start returns the handler for the host's socket. hasRun is false at the host's first start.
func (c *controllerHost) start(p *process, hasRun bool) (http.Handler, error) {
	if len(c.Etcd.Endpoints) == 0 {
		return &c.handler, c.leadAlone(p)
	}
	return &c.handler, c.standForElection(p, hasRun)
}

// leadAlone starts to lead, for good, on an embedded etcd.
func (c *controllerHost) leadAlone(p *process) error {
	records, err := p.embedStore()
	if err != nil {
		return err
	}
	if err := c.certifyController(p); err != nil {
		return err
	}
	return c.lead(p, records, 0)
}

// standForElection starts to stand for election. Only a first start gives up on an etcd
// that does not answer, since its settings are then the likely cause.
func (c *controllerHost) standForElection(p *process, hasRun bool) error {
	election, err := c.connectToEtcd(p.ctx)
	if err != nil && (!hasRun || !errors.Is(err, store.ErrAway)) {
		return err
	}
	if err := c.certifyController(p); err != nil {
		return err
	}
	p.start(func() error {
		following := c.standBy(p)
		defer func() { following.close() }()
		for errors.Is(err, store.ErrAway) && p.ctx.Err() == nil {
			p.health.Report(p.ctx, err)
			wait.Sleep(p.ctx, time.Second)
			election, err = c.connectToEtcd(p.ctx)
		}
		if err != nil {
			return err
		}
		defer election.Close()
		election.Health = p.health
		self := store.Candidate{Name: p.self.Name, Identity: p.self.Enrolment, Address: c.advertised}
		for {
			term, err := election.Campaign(p.ctx, self, c.learn)
			if err != nil {
				return err
			}
			following.close()
			if err := c.serveTerm(p, term); err != nil || p.ctx.Err() != nil {
				return err
			}
			following = c.standBy(p)
		}
	})
	return nil
}

// standBy follows the leader until the result is closed.
func (c *controllerHost) standBy(p *process) *process {
	following := newProcess(p.ctx, p.dir, p.self)
	forward := following.followLeader(link.NewClient(c.identity), c.agent)
	alone := c.doctorWithoutLeader(p)
	c.handler.use(following.ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := alone.Handler(r); pattern != "" && p.health.Problem() != nil {
			alone.ServeHTTP(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	return following
}

// doctorWithoutLeader answers for a controller that cannot use etcd, when there may be no leader to ask.
func (c *controllerHost) doctorWithoutLeader(p *process) *http.ServeMux {
	mux := http.NewServeMux()
	api.Doctor.Handle(mux, func(_ context.Context, caller api.Caller, _ api.Empty) (api.Diagnosis, error) {
		if err := c.settings.RequireAdmin(caller); err != nil {
			return api.Diagnosis{}, err
		}
		problem := p.health.Problem()
		if problem == nil {
			return api.Diagnosis{}, api.Unavailable("no controller leads")
		}
		problem.Host = p.self.Name
		d := api.Diagnosis{Findings: []model.Finding{*problem}, Operators: c.settings.Operators, LingerLimit: c.settings.Site.LingerLimit}
		for _, pool := range c.settings.Pools {
			d.Pools = append(d.Pools, pool.Name)
		}
		return d, nil
	})
	return mux
}

// learn stores a leader's address, so that this host can follow it.
func (c *controllerHost) learn(leader store.Candidate) {
	if known := c.identity.Membership().Others; leader.Address != "" && !slices.Contains(known, leader.Address) {
		if err := c.identity.Learn(append(slices.Clip(known), leader.Address)); err != nil {
			slog.Error("cannot store the leader's address", "error", err)
		}
	}
}

// serveTerm returns only the failures that another term would meet too.
func (c *controllerHost) serveTerm(p *process, term *store.Term) error {
	defer term.Resign()
	leading := newProcess(term.Life, p.dir, p.self)
	defer leading.close()
	err := c.lead(leading, term.Store, term.Number)
	if err == nil {
		slog.Info("leading", "term", term.Number)
		err = leading.wait()
	}
	if term.Life.Err() == nil && !errors.Is(err, store.ErrAway) {
		return err
	}
	if p.ctx.Err() == nil {
		slog.Warn("no longer leading; buffers stay as they are", "term", term.Number, "reason", cmp.Or(context.Cause(term.Life), err))
	}
	return nil
}

// lead starts the controller and its ends of the links, as parts of p.
func (c *controllerHost) lead(p *process, records *store.Store, term int64) error {
	settings := c.settings
	settings.Term = term
	control, err := p.startController(records, settings, c.agent)
	if err != nil {
		return err
	}
	listener, err := c.member.listen(c.listen)
	if err != nil {
		return err
	}
	handler := c.withTokens(control, records, c.advertised)
	links := &link.Server{
		Cluster: control, Authority: c.authority, Lifetime: c.Controller.CertificateLifetime,
		API: quota.Limit(handler, func(caller api.Caller) bool { return control.RequireAdmin(caller) == nil }),
	}
	p.start(func() error { return links.Serve(p.ctx, listener, c.authority.ServerTLS(c.identity)) })
	c.handler.use(p.ctx, handler)
	return nil
}
