// Package server admits requests and reconciles buffers with hosts.
//
// Requests and hosts' reports edit working copies of the records, under one
// lock that is never held across I/O. One goroutine commits all edited records
// together. Callers and hosts only ever see what has been committed.
package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wake"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// A Controller is the one writer of the records.
type Controller struct {
	Settings
	store   *store.Store
	life    context.Context
	started time.Time
	edited  wake.Signal
	// forgetting rings when the oldest released buffer is due to go.
	forgetting *time.Timer

	mu sync.Mutex
	// active holds the buffers that are not yet released, and history the rest, oldest first.
	active  map[model.ID]*entry
	history []*entry
	// badDetaches holds the few in history that a node failed to unmount.
	badDetaches map[*entry]bool
	// named lists the buffers of each name, oldest first.
	named      map[string][]*entry
	dirty      map[model.ID]*entry
	lastSerial int32
	hosts      map[string]*model.Host
	drives     map[model.DriveID]*model.Drive
	// staged holds the changes to hosts and drives that the next commit makes.
	staged map[string]store.Change
	// committed is closed by that commit.
	committed chan struct{}
	site      api.Site
	lastPort  map[string]int
	links     map[string]*link
	// absent says since when each known host has had no link.
	absent map[string]time.Time
	view   api.View
	// storedBoots holds each host's boot id as the store has it.
	storedBoots map[string]string
	// surveys holds each host's last account of itself.
	surveys map[string]*survey
	// events holds the entries of the audit record that the next commit makes.
	events    []model.Event
	lastEvent int64
	// totals and driveIO count since the start.
	totals  api.Totals
	driveIO map[model.DriveID]model.IO
	// copies holds those that share Bandwidth.
	copies        map[api.TaskID]*meter
	copiesChanged wake.Signal
	chains        chainState
}

// Open loads the records. The controller works until life ends; call Run next.
func Open(life context.Context, s *store.Store, settings Settings) (*Controller, error) {
	c := &Controller{
		Settings: settings, store: s, life: life, started: time.Now(), edited: wake.New(),
		active: map[model.ID]*entry{}, named: map[string][]*entry{}, dirty: map[model.ID]*entry{}, badDetaches: map[*entry]bool{},
		links: map[string]*link{}, absent: map[string]time.Time{}, storedBoots: map[string]string{},
		hosts: map[string]*model.Host{}, drives: map[model.DriveID]*model.Drive{}, lastPort: map[string]int{},
		staged: map[string]store.Change{}, committed: make(chan struct{}), site: settings.Site,
		copies: map[api.TaskID]*meter{}, copiesChanged: wake.New(), surveys: map[string]*survey{},
		totals: api.Totals{Steps: map[model.Action]api.StepTotal{}, Phases: map[model.Phase]api.PhaseTotal{}}, driveIO: map[model.DriveID]model.IO{},
	}
	c.chains.changed = wake.New()
	c.site.Operators, c.forgetting = settings.Operators, time.AfterFunc(gatherLimit, c.edited.Set)
	if err := cmp.Or(s.CheckWhole(life), c.loadHardware()); err != nil {
		return nil, err
	}
	var err error
	c.lastEvent, err = s.LastEvent(life)
	if err != nil {
		return nil, err
	}
	records, err := store.Buffers.Load(life, s)
	if err != nil {
		return nil, err
	}
	released, err := store.History.Load(life, s)
	if err != nil {
		return nil, err
	}
	records = append(records, released...)
	slices.SortFunc(records, func(a, b *model.Buffer) int { return cmp.Compare(a.Serial, b.Serial) })

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range records {
		if _, found := c.pool(b.Pool); !found && b.Volume != nil {
			return nil, fmt.Errorf("pool %s still holds the buffer %s; put it back in the configuration until that is gone", b.Pool, b.Name)
		}
		c.add(b).saved = store.Clone(b)
		c.noteForChains(nil, b)
	}
	slices.SortFunc(c.history, func(a, b *entry) int { return a.work.Released.Compare(b.work.Released) })
	for _, e := range c.active {
		c.dispatch(e)
	}
	c.reconcileAll()
	c.view = c.makeView(c.ledger())
	time.AfterFunc(gatherLimit, c.edited.Set)
	time.AfterFunc(c.AbsenceLimit, c.edited.Set)
	return c, c.SaveView(c.view)
}

func (c *Controller) loadHardware() error {
	hosts, err := store.Hosts.Load(c.life, c.store)
	if err != nil {
		return err
	}
	drives, err := store.Drives.Load(c.life, c.store)
	if err != nil {
		return err
	}
	for _, h := range hosts {
		c.hosts[h.Name], c.absent[h.Name], c.storedBoots[h.Name] = h, c.started, h.Boot
	}
	for _, d := range drives {
		c.drives[d.ID] = d
	}
	c.updateSite()
	return nil
}

// Idle reports whether nothing will happen until somebody calls or a hold ends.
func (c *Controller) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.active {
		atRest := e.work.Phase == model.Held && e.work.Notified || e.work.Persistent && e.work.Phase == model.Ready && !slices.ContainsFunc(e.work.Moves, (*model.Move).InFlight)
		if !atRest || e.work.Notifying() || e.edits != e.savedEdits {
			return false
		}
	}
	return true
}
