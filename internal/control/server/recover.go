package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// recoverStray puts on record the slices that some hosts hold of a buffer.
func (c *Controller) recoverStray(ctx context.Context, caller api.Caller, id model.ID, hosts []string) error {
	var claim *model.Claim
	for _, host := range hosts {
		answer, _ := c.ask(ctx, host, api.HostRequest{Recall: id}) // any one of them will do
		if got := answer.Claim; got != nil && got.Volume.ID == id && (claim == nil || len(got.Volume.Slices) > len(claim.Volume.Slices)) {
			claim = got
		}
	}
	if claim == nil {
		return fmt.Errorf("start the dacd of %s, and try again", hosts[0])
	}
	return c.administer(ctx, func() error {
		if err := c.checkClaim(claim); err != nil {
			return err
		}
		e := c.active[id]
		if rival := c.latest(claim.Name, true); e == nil && claim.Persistent && rival != nil && rival.work.Live() {
			return fmt.Errorf("%s has its name; save what that holds, destroy it, and try again", rival.work.UniqueName())
		} else if e == nil {
			e = c.addRecovered(*claim)
		} else if err := c.regrow(e, claim.Volume); err != nil {
			return err
		}
		c.recoverDrives(claim.Volume)
		for _, s := range c.surveys {
			delete(s.strays, id)
		}
		c.auditBuffer(&caller, "recover", e.work, "")
		return nil
	})
}

func (c *Controller) checkClaim(claim *model.Claim) error {
	v := claim.Volume
	pool, found := c.pool(v.Pool)
	named := model.NamePattern.MatchString(claim.Name) || directive.CheckName(claim.Name) == nil
	switch {
	case !model.NamePattern.MatchString(string(v.ID)) || !named || len(v.Slices) == 0 || v.Made > len(v.Slices):
		return fmt.Errorf("its claim is damaged; see claims/%q in the server's state directory", v.ID)
	case !found || pool.Backend != v.Backend || pool.Path != v.Path:
		return fmt.Errorf("put the pool %q back in the configuration as it was, and try again", v.Pool)
	}
	for _, host := range v.Hosts() {
		if c.hosts[host] == nil {
			return fmt.Errorf("it also lies on %q; join that host again first", host)
		}
	}
	return nil
}

func (c *Controller) addRecovered(claim model.Claim) *entry {
	b := model.Recover(claim, time.Now(), c.Hold)
	if job := c.latest(b.Name, false); !b.Persistent && job != nil && job.work.Live() {
		b.Name = "lost-" + b.Name // Slurm's calls must go on finding that job
	}
	b.Serial = c.lastSerial + 1
	e := c.add(b)
	c.edit(e, func(*model.Buffer) {})
	return e
}

// regrow gives a record the slices that were added after it was stored.
func (c *Controller) regrow(e *entry, grown model.Volume) error {
	v := e.work.Volume
	if v == nil || e.work.Phase == model.Erasing {
		return fmt.Errorf("wait until %s is released, and try again", e.work.Name)
	}
	if len(grown.Slices) < len(v.Slices) || !slices.EqualFunc(v.Slices, grown.Slices[:len(v.Slices)], model.Slice.SamePlace) {
		return fmt.Errorf("%s has been laid out anew since its record was stored; save and release it, and try again", e.work.Name)
	}
	c.edit(e, func(b *model.Buffer) {
		v.Slices, v.Made, v.Capacity = grown.Slices, max(v.Made, grown.Made), grown.Capacity
		b.Capacity = v.Total()
	})
	return nil
}

// recoverDrives records a volume's drives that were adopted after the backup. They are
// drained, since the other buffers on them may be on no record either.
func (c *Controller) recoverDrives(v model.Volume) {
	for _, s := range v.All() {
		if l := c.links[s.Host]; l != nil && s.Drive != "" && c.drives[s.Drive] == nil {
			if i := slices.IndexFunc(l.devices, func(d model.Device) bool { return d.ID == s.Drive }); i >= 0 {
				c.putDrive(&model.Drive{Device: l.devices[i], Host: s.Host, Pool: v.Pool, Drained: true})
			}
		}
	}
}
