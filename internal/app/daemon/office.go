package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/link"
	"dataaccelerator/internal/api/quota"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/host/agent"
)

// An office is a controller's host, which either leads or follows the one that does.
// Its agent's tasks and its socket outlast each change.
type office struct {
	*member
	settings           server.Settings
	agent              *agent.Agent
	listen, advertised string
	desk               desk
}

// leadAlone starts to lead, for good, on an embedded etcd.
func (o *office) leadAlone(p *process) error {
	records, err := p.embedStore()
	if err == nil {
		err = o.certifyController(p)
	}
	if err != nil {
		return err
	}
	return o.lead(p, records, 0)
}

// takeTurns starts to stand for election. Only a first start gives up on an etcd
// that does not answer, since its settings are then the likely cause.
func (o *office) takeTurns(p *process, hasRun bool) error {
	election, err := o.connectToEtcd(p.ctx)
	if err != nil && (!hasRun || !errors.Is(err, store.ErrAway)) {
		return err
	}
	if err := o.certifyController(p); err != nil {
		return err
	}
	p.start(func() error {
		following := o.standBy(p)
		defer func() { following.close() }()
		if err != nil {
			slog.Warn("waiting for etcd; buffers stay as they are", "error", err)
		}
		for errors.Is(err, store.ErrAway) && p.ctx.Err() == nil {
			wait.Sleep(p.ctx, time.Second)
			election, err = o.connectToEtcd(p.ctx)
		}
		if err != nil {
			return err
		}
		defer election.Close()
		for {
			term, err := election.Campaign(p.ctx, store.Candidate{Name: p.self.Name, Identity: p.self.Enrolment, Address: o.advertised}, o.learn)
			if err != nil {
				return err
			}
			following.close()
			if err := o.serveTerm(p, term); err != nil || p.ctx.Err() != nil {
				return err
			}
			following = o.standBy(p)
		}
	})
	return nil
}

func (o *office) standBy(p *process) *process {
	following := newProcess(p.ctx, p.dir, p.self)
	o.desk.open(following.ctx, following.followLeader(link.NewClient(o.identity), o.agent))
	return following
}

func (o *office) learn(leader store.Candidate) {
	if known := o.identity.Membership().Others; leader.Address != "" && !slices.Contains(known, leader.Address) {
		if err := o.identity.Learn(append(slices.Clip(known), leader.Address)); err != nil {
			slog.Error("cannot store the leader's address", "error", err)
		}
	}
}

// serveTerm returns only the failures that another term would meet too.
func (o *office) serveTerm(p *process, term *store.Term) error {
	defer term.Resign()
	leading := newProcess(term.Life, p.dir, p.self)
	defer leading.close()
	err := o.lead(leading, term.Store, term.Number)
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
func (o *office) lead(p *process, records *store.Store, term int64) error {
	settings := o.settings
	settings.Term = term
	control, err := p.startController(records, settings, o.agent)
	if err != nil {
		return err
	}
	listener, err := o.member.listen(o.listen)
	if err != nil {
		return err
	}
	handler := o.withTokens(control, records, o.advertised)
	server := &link.Server{
		Cluster: control, Authority: o.authority, Lifetime: o.Controller.CertificateLifetime,
		API: quota.Limit(handler, func(caller api.Caller) bool { return control.RequireAdmin(caller) == nil }),
	}
	p.start(func() error { return server.Serve(p.ctx, listener, o.authority.ServerTLS(o.identity)) })
	o.desk.open(p.ctx, handler)
	return nil
}
