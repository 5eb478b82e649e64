package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/account"
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/directive"
	"dataaccelerator/internal/placement"
	"dataaccelerator/internal/store"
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
	parsed, err := directive.Parse(r.Script, directive.Context{
		User: owner.Name, Home: owner.Home, Substituted: true, Lua: r.Lua, RsyncSlashes: c.RsyncSlashes,
	})
	if err != nil {
		return api.Status{}, api.Invalid("%w", err)
	}
	b := &buffer.Buffer{Name: r.Token, Owner: owner.User, Request: parsed.Request}
	b.JobName = fmt.Sprintf("%.100s", strings.ToValidUTF8(cmp.Or(directive.JobName(r.Script), r.JobName), "?"))
	return c.serve(ctx, request{
		want:    func() (*entry, error) { return c.wantJob(caller, b, owner, r) },
		settled: not(inPhase(buffer.Creating)),
		verdict: made,
	})
}

func made(b *buffer.Buffer) error {
	if b.Phase == buffer.Queued || b.Steps[buffer.Create].Succeeded() {
		return nil
	}
	return stopped(b)
}

// owner looks up the user that a caller wants a buffer for. A group is
// believed from Slurm, which has checked it, but not from the user.
func (c *Controller) owner(caller api.Caller, uid uint32, gid *uint32) (account.Account, error) {
	if !c.actsFor(caller, uid) {
		return account.Account{}, api.Denied("uid %d may not act for uid %d; only root and Slurm's user may", caller.UID, uid)
	}
	owner, err := account.Lookup(uid)
	if errors.Is(err, account.ErrUnknown) {
		owner, err = account.Account{User: buffer.User{UID: uid, GID: caller.GID}}, nil
		if caller.UID != uid || !onAdminHost(caller) {
			owner.GID = nobodyGID
		}
	}
	if err != nil {
		return owner, api.Failed("look up uid %d: %w", uid, err)
	}
	if gid != nil && *gid != owner.GID {
		if !c.isOperator(caller) && (*gid != caller.GID || !onAdminHost(caller)) && !slices.Contains(owner.Groups, *gid) {
			return owner, api.Denied("uid %d is not in group %d; give one of its own groups", uid, *gid)
		}
		owner.GID = *gid
	}
	return owner, nil
}

// nobodyGID is the group of an owner who has no account here and named no group.
const nobodyGID = 65534

func (c *Controller) wantJob(caller api.Caller, b *buffer.Buffer, owner account.Account, r api.SetupRequest) (*entry, error) {
	previous := c.latest(b.Name, false)
	if previous != nil && previous.work.Phase != buffer.Released && previous.work.HeldUntil.IsZero() {
		old := previous.work
		if !c.actsFor(caller, old.Owner.UID) {
			return nil, api.Denied("job %s belongs to another user", b.Name)
		}
		over := old.Want.Detach || old.Want.Teardown || old.Phase == buffer.Failed
		if !over && old.Owner.UID == b.Owner.UID && reflect.DeepEqual(old.Request, normal(b.Request)) {
			return previous, nil
		}
	}
	if err := c.checkBufferLimit(caller); err != nil {
		return nil, err
	}
	if err := c.checkJob(b, r); err != nil {
		return nil, err
	}
	if err := c.claimPersistent(b, owner); err != nil {
		return nil, err
	}
	c.applyLifetimes(b)
	b.Switch = c.commonSwitch(r.Nodes)
	if previous != nil && previous.work.Live() {
		// Slurm has forgotten that run, and will never ask for its results.
		c.edit(previous, func(old *buffer.Buffer) { old.Want.Teardown, old.Want.Superseded = true, true })
	}
	return c.enqueue(&caller, b), nil
}

// checkJob judges a request again, now that its paths are final, and fills in what follows from it.
func (c *Controller) checkJob(b *buffer.Buffer, r api.SetupRequest) error {
	own := b.Request
	own.Create = nil // those buffers exist by now
	err := errors.Join(directive.CheckPools(own, c.view.Pools), directive.CheckRoots(own, c.Site.CentralRoots))
	if err != nil {
		return api.Invalid("%w", err)
	}
	b.Pool = c.Pools[0].Name
	if job := b.Request.Job; job != nil {
		name := job.Pool
		if name == "" {
			name = r.Pool // Slurm's default pool
		}
		if err := c.size(b, name, max(job.Capacity, r.Booked)); err != nil {
			return err
		}
		if err := c.reserveSeats(b, max(r.NodeCount, 1)); err != nil {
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
			if counts[h.Switch]++; counts[h.Switch] > counts[best] {
				best = h.Switch
			}
		}
	}
	return best
}

// size gives b its pool and its rounded capacity.
func (c *Controller) size(b *buffer.Buffer, poolName string, capacity buffer.Size) error {
	pool, found := c.pool(poolName)
	if !found {
		return api.Invalid("there is no pool %q; the default is %q", poolName, c.Pools[0].Name)
	}
	total := c.view.Pools[slices.IndexFunc(c.view.Pools, func(p buffer.Pool) bool { return p.Name == pool.Name })].Total
	if capacity > 0 && capacity <= total {
		capacity = pool.offer().Needs(capacity, b.Request.Job.Inodes())
	}
	if capacity <= 0 || capacity > total {
		return api.Invalid("pool %s holds %s, so it cannot give %s; ask for more than nothing and no more than that",
			pool.Name, total, capacity)
	}
	if pool.UserLimit > 0 && capacity > pool.UserLimit {
		return api.Invalid("pool %s gives one user %s, so it cannot give %s; ask for less", pool.Name, pool.UserLimit, capacity)
	}
	b.Pool, b.Capacity = pool.Name, capacity
	return nil
}

// checkWholeDrives refuses a request that its owner's limit would keep waiting in an empty pool.
func (c *Controller) checkWholeDrives(b *buffer.Buffer) error {
	pool, _ := c.pool(b.Pool)
	if !b.Request.Job.WholeDrives() || !pool.onDrives() || pool.UserLimit == 0 {
		return nil
	}
	empty := (&ledger{c: c}).drives(pool, func(string) bool { return true })
	drives, _ := empty.Place(placement.Request{Capacity: b.Capacity, WholeDrives: true})
	if whole := buffer.Usable(drives); whole > pool.UserLimit {
		return api.Invalid("whole drives would come to %s, and pool %s gives one user %s; do without optimization_strategy=interference",
			whole, pool.Name, pool.UserLimit)
	}
	return nil
}

func (c *Controller) enqueue(caller *api.Caller, b *buffer.Buffer) *entry {
	b.ID = buffer.ID(strings.ToLower(rand.Text()[:12]))
	b.Serial, b.Created, b.Phase, b.Request = c.lastSerial+1, time.Now(), buffer.Queued, normal(b.Request)
	e := c.add(b)
	c.auditBuffer(caller, "create", b, b.Capacity.String()+" in pool "+b.Pool)
	c.touch(e)
	c.reconcile(e)
	return e
}

// normal returns r as it reads back from the store, so that requests compare equal across a restart.
func normal(r buffer.Request) buffer.Request { return *store.Clone(&r) }
