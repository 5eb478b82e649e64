package state

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

// A spare is a file system that is made before anybody asks for it. Every request is first placed as if there were none.
// It is handed a spare that is as good as those slices, or else it gets slices as good beside the spares,
// or else the spares in its way are erased. So a spare never costs a buffer room or speed.

func isSpare(b *model.Buffer) bool { return b.Service && strings.HasPrefix(b.Name, model.SparePrefix) }

// yields is true of a spare whose room can be had. That of one whose erase has met with trouble counts as used.
func yields(b *model.Buffer) bool {
	if !b.Volume.IsSpare() {
		return false
	}
	erase := b.Steps[model.Erase]
	return erase == nil || erase.Attempt == 1 && !erase.Overdue && len(erase.Errors) == 0
}

// yielding returns the spares whose room can be had, oldest first.
func (r *records) yielding() []*entry {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(r.spares), bySerial), func(e *entry) bool { return !yields(e.work) })
}

func withoutSpares(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return isSpare(e.work) })
}

// withSpares returns a copy of l in which some spares' slices and memory are taken too.
func (l *ledger) withSpares(spares []*entry) *ledger {
	other := *l
	other.taken = map[model.DriveID][]model.Slice{}
	for id, taken := range l.taken {
		other.taken[id] = slices.Clip(taken)
	}
	other.memory = maps.Clone(l.memory)
	other.stretchable = map[model.DriveID][]model.Slice{}
	for _, e := range spares {
		other.enterSlices(e.work.Volume)
		if pool, _ := l.c.FindPool(e.work.Pool); pool.Cost.MaxStretch > 0 {
			for _, s := range e.work.Volume.Slices {
				other.stretchable[s.Drive] = append(other.stretchable[s.Drive], s)
			}
		}
	}
	return &other
}

// errSpareLeaving is a short wait, which callers sit out as they do the making of a buffer.
var errSpareLeaving = errors.New("waiting for a spare file system to be erased")

// besideSpares returns slices that are as good as the best, which allocate found in l, and that no spare has.
// If there are none, it has the spares in the way erased.
func (l *ledger) besideSpares(pool Pool, r placement.Request, best []model.Slice, allocate func(*ledger) ([]model.Slice, error)) ([]model.Slice, error) {
	spares := l.c.yielding()
	if len(spares) == 0 || !pool.OnDrives() {
		return best, nil
	}
	crowded := l.withSpares(spares)
	if beside, err := allocate(crowded); err == nil && l.drives(pool, anyHost).AsGood(beside, best, r) {
		return beside, nil
	}
	for _, s := range best {
		crowded.memory[s.Host] += s.Memory
	}
	inTheWay := func(s model.Slice) bool {
		h := l.c.hosts[s.Host]
		onHost := func(wanted model.Slice) bool { return wanted.Host == s.Host }
		return slices.ContainsFunc(best, s.Collides) || slices.ContainsFunc(best, onHost) && crowded.memory[s.Host] > h.Memory
	}
	var err error
	for _, e := range spares {
		if slices.ContainsFunc(e.work.Volume.Slices, inTheWay) {
			l.c.dismiss(e, "its room was wanted")
			err = errSpareLeaving
		}
	}
	return best, err
}

// portsBesideSpares has give take ports from l. If only the spares' own would do, it has the spares erased.
func (l *ledger) portsBesideSpares(give func(*ledger) error) error {
	err := give(l)
	if err == nil || len(l.c.spares) == 0 {
		return err
	}
	without, spares := *l, l.c.yielding()
	without.ports = maps.Clone(l.ports)
	for _, e := range spares {
		if pool, _ := l.c.FindPool(e.work.Pool); len(e.work.Volume.Slices) > 0 {
			without.returnPorts(pool, e.work.Volume)
		}
	}
	if len(spares) == 0 || give(&without) != nil {
		return err
	}
	for _, e := range spares {
		l.c.dismiss(e, "its ports were wanted")
	}
	return errSpareLeaving
}

func anyHost(string) bool { return true }

func (c *Core) dismiss(spare *entry, why string) {
	if !spare.work.Want.Teardown {
		c.edit(spare, func(b *model.Buffer) { b.Dismiss(why) })
	}
}

// dismissUnfit erases the spares that no request would be given.
func (c *Core) dismissUnfit() {
	for _, e := range c.yielding() {
		if why := c.unfit(e.work); why != "" {
			c.dismiss(e, why)
		}
	}
}

// unfit says why a spare is of no use, or is empty.
func (c *Core) unfit(spare *model.Buffer) string {
	pool, found := c.FindPool(spare.Pool)
	v := spare.Volume
	if !found || !pool.keepsSpares() || pool.Backend != v.Backend || pool.Layout != v.Layout {
		return "its pool's settings have changed"
	}
	for _, s := range v.Slices {
		switch d := c.drives[s.Drive]; {
		case s.Size%pool.Grain != 0 || s.Length != s.Size/pool.Grain*placement.Cell(pool.Grain, pool.Cost):
			return "its pool's settings have changed"
		case d == nil || !d.InService() || c.hosts[s.Host].Drained:
			return "a drive of " + s.Host + " is out of service"
		case c.longAbsent(s.Host):
			return s.Host + " is away"
		}
	}
	return spare.PossibleLoss
}

// DismissSpares has the spares on a host or a drive erased, and keeps new ones off for a while, so that it can be removed.
// Its reply waits for one of them, and names that. So it is repeated until it names none.
type DismissSpares struct{ Host, Drive string }

func (r DismissSpares) start(c *Core, _ api.Caller) (wait, error) {
	c.stock.pause(c.now.Add(removalPause))
	drive := c.findDrive(r.Drive)
	there := func(s model.Slice) bool { return s.Host == r.Host || drive != nil && s.Drive == drive.ID }
	answering := func(s model.Slice) bool { return there(s) && c.Connected(s.Host) }
	settled := func(b *model.Buffer) bool { return !yields(b) || !slices.ContainsFunc(b.Volume.Slices, answering) }
	var w wait
	for _, e := range c.yielding() {
		if slices.ContainsFunc(e.work.Volume.Slices, there) {
			c.dismiss(e, r.Host+r.Drive+" is being removed")
		}
		if !settled(e.work) {
			w = wait{entry: e, settled: settled}
		}
	}
	return w, nil
}
