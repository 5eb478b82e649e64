package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// tokenPattern keeps tokens safe as file names.
var tokenPattern = regexp.MustCompile(`^(?:[0-9]{1,20}|` + api.RunPrefix + `[0-9A-Za-z]{1,40})$`)

func (c *Controller) setup(ctx context.Context, caller api.Caller, r api.SetupRequest) (api.Status, error) {
	if !tokenPattern.MatchString(r.Token) {
		return api.Status{}, api.Invalid("%q is no job's token; give Slurm's job id", r.Token)
	}
	if err := requireDriver(caller, r.Token); err != nil {
		return api.Status{}, err
	}
	owner, err := c.owner(caller, r.UID, &r.GID)
	if err != nil {
		return api.Status{}, err
	}
	dialect := directive.Context{User: owner.Name, Home: owner.Home, Substituted: true, Lua: r.Lua, RsyncSlashes: c.RsyncSlashes}
	parsed, err := directive.Parse(r.Script, dialect)
	if err != nil {
		c.undoCreations(caller, owner.UID, directive.CreatedNames(r.Script, dialect))
		return api.Status{}, api.Invalid("%w", err)
	}
	b := &model.Buffer{Name: r.Token, Owner: owner.User, Request: parsed.Request, JobFacts: r.Facts}
	b.ErrorFile = usableErrorFile(b.ErrorFile)
	b.JobName = fmt.Sprintf("%.100s", strings.ToValidUTF8(cmp.Or(directive.JobName(r.Script), r.JobName), "?"))
	if c.isOperator(caller) {
		b.Slurm = r.Slurm
	}
	b.Awaits = c.findAwaited(ctx, b)
	if ctx.Err() != nil {
		return api.Status{}, ctx.Err()
	}
	return c.serve(ctx, request{
		want:    func() (*entry, error) { return c.wantJob(caller, b, owner, r) },
		settled: not(inPhase(model.Creating)),
		verdict: made,
	})
}

func made(b *model.Buffer) error {
	if b.Phase == model.Queued || b.Steps[model.Create].Succeeded() {
		return nil
	}
	return stopped(b)
}

func (c *Controller) wantJob(caller api.Caller, b *model.Buffer, owner account.Account, r api.SetupRequest) (*entry, error) {
	previous := c.latest(b.Name, false)
	if previous != nil && previous.work.Phase != model.Released && previous.work.HeldUntil.IsZero() {
		old := previous.work
		if !c.actsFor(caller, old.Owner.UID) {
			return nil, api.Denied("job %s belongs to another user", b.Name)
		}
		over := old.Want.Detach || old.Want.Teardown || old.Phase == model.Failed
		if !over && old.Owner.UID == b.Owner.UID && reflect.DeepEqual(old.Request, normal(b.Request)) {
			return previous, nil
		}
	}
	c.applyLifetimes(b) // even if the job is refused, its persistent buffers exist
	if err := c.checkBufferLimit(caller); err != nil {
		return nil, err
	}
	if err := c.checkJob(b, r); err != nil {
		return nil, err
	}
	if err := c.claimPersistent(b, owner); err != nil {
		return nil, err
	}
	b.Switch = c.commonSwitch(r.Nodes)
	if previous != nil && previous.work.Live() {
		// Slurm has forgotten that run, and will never ask for its results.
		c.edit(previous, func(old *model.Buffer) { old.Want.Teardown, old.Want.Superseded = true, true })
	}
	return c.enqueue(&caller, b), nil
}

// checkJob judges a request again, now that its paths are final, and fills in what follows from it.
func (c *Controller) checkJob(b *model.Buffer, r api.SetupRequest) error {
	own := b.Request
	own.Create = nil // those buffers exist by now
	err := errors.Join(directive.CheckPools(own, c.view.Pools), directive.CheckRoots(own, c.Site.CentralRoots))
	if err != nil {
		return api.Invalid("%w", err)
	}
	b.Pool = c.Pools[0].Name
	if job := b.Request.Job; job != nil {
		name := cmp.Or(job.Pool, r.Pool) // Slurm's default pool comes before ours
		if err := c.size(b, name, max(job.Capacity, r.Booked)); err != nil {
			return err
		}
		if err := c.reserveNodeDevices(b, max(r.NodeCount, 1)); err != nil {
			return err
		}
		return c.checkWholeDrives(b)
	}
	return nil
}

// commonSwitch returns the switch that most of the nodes are on, if any is labelled.
func (c *Controller) commonSwitch(nodes []string) string {
	counts, best := map[string]int{}, ""
	for _, name := range nodes {
		if h := c.hosts[name]; h != nil && h.Switch != "" {
			counts[h.Switch]++
			if counts[h.Switch] > counts[best] {
				best = h.Switch
			}
		}
	}
	return best
}
