// Package controller admits requests and reconciles buffers with hosts.
//
// Requests and hosts' reports edit working copies of the records, under one
// lock that is never held across I/O. One goroutine commits all edited records
// together. Callers and hosts only ever see what has been committed.
package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/store"
	"dataaccelerator/internal/wake"
)

// Settings are the site's choices.
type Settings struct {
	// Pools has the default pool first.
	Pools []Pool
	// Site is sent to every host, with its Servers filled in.
	Site api.Site
	// OnlyHost, in standalone mode, is the host that every node name means.
	OnlyHost string
	// Operators may act for other users, beside root.
	Operators []uint32
	// ManagerDrive, if set, is the drive that Lustre's MGS has to itself, as HOST:PATH or an id.
	ManagerDrive string
	// Hold is how long an unsaved buffer is kept.
	Hold time.Duration
	// History, if set, replaces the time that released buffers stay on record.
	History time.Duration
	// HoldCommand, if set, tells a buffer's owner of a hold.
	HoldCommand string
	// StepLimit bounds making, growing, attaching and detaching a buffer.
	// A detach has Site.LingerLimit on top.
	StepLimit time.Duration
	// AbsenceLimit is how long a step waits for a host that is not connected.
	AbsenceLimit time.Duration
	// AbandonLimit is how long a job without Slurm outlives its dacctl.
	AbandonLimit time.Duration
	// Bandwidth, if set, is the bytes a second that all copies share.
	Bandwidth buffer.Size
	// LoopSwap allows swap on a file in a buffer.
	LoopSwap bool
	// RsyncSlashes copies a directory itself, not its contents, unless its source ends in a slash.
	RsyncSlashes bool
	// Verify has every copy read back.
	Verify bool
	// QueuePeriod, if set, is how often Slurm is asked which jobs it still knows.
	QueuePeriod time.Duration
	// Self is this controller's host. Term is its turn as the leader, if it has rivals.
	Self string
	Term int64
	// ExportAuthority is nil where there is none to back up.
	ExportAuthority func() (json.RawMessage, error)
	// SaveView keeps the copy that answers while the daemon is down.
	SaveView func(api.View) error
}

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
	active  map[buffer.ID]*entry
	history []*entry
	// named lists the buffers of each name, oldest first.
	named      map[string][]*entry
	dirty      map[buffer.ID]*entry
	lastSerial int32
	hosts      map[string]*buffer.Host
	drives     map[buffer.DriveID]*buffer.Drive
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
	// surveys holds each host's last account of itself.
	surveys map[string]*survey
	// events holds the entries of the audit record that the next commit makes.
	events    []buffer.Event
	lastEvent int64
	// totals and driveIO count since the start.
	totals  api.Totals
	driveIO map[buffer.DriveID]buffer.IO
	// copies holds those that share Bandwidth.
	copies        map[api.TaskID]*meter
	copiesChanged wake.Signal
}

// An entry is one buffer in memory.
type entry struct {
	work *buffer.Buffer
	// saved is what the store holds. It is replaced, never changed.
	saved *buffer.Buffer
	// edits counts changes to work; savedEdits is its value when saved was taken.
	edits, savedEdits int
	// published is closed and replaced at each commit.
	published chan struct{}
	// progress holds that of the running copies, which is not worth storing.
	progress map[api.TaskID]*buffer.Transfer
	// assigned lists the hosts that have tasks for this buffer.
	assigned  map[string][]api.Task
	timer     *time.Timer
	keepers   int
	keptUntil time.Time
	notifying bool
	// touched is when it was last edited, and recent holds its last readings.
	touched time.Time
	recent  []buffer.Count
	// listed is when squeue last showed its job, and unlisted how often it has left it out since.
	listed   time.Time
	unlisted int
}

// Open loads the records. The controller works until life ends; call Run next.
func Open(life context.Context, s *store.Store, settings Settings) (*Controller, error) {
	c := &Controller{
		Settings: settings, store: s, life: life, started: time.Now(), edited: wake.New(),
		active: map[buffer.ID]*entry{}, named: map[string][]*entry{}, dirty: map[buffer.ID]*entry{},
		links: map[string]*link{}, absent: map[string]time.Time{},
		hosts: map[string]*buffer.Host{}, drives: map[buffer.DriveID]*buffer.Drive{}, lastPort: map[string]int{},
		staged: map[string]store.Change{}, committed: make(chan struct{}), site: settings.Site,
		copies: map[api.TaskID]*meter{}, copiesChanged: wake.New(), surveys: map[string]*survey{},
		totals: api.Totals{Steps: map[buffer.Action]api.StepTotal{}, Phases: map[buffer.Phase]api.PhaseTotal{}}, driveIO: map[buffer.DriveID]buffer.IO{},
	}
	c.site.Operators, c.forgetting = settings.Operators, time.AfterFunc(gatherLimit, c.edited.Set)
	if err := cmp.Or(s.CheckWhole(life), c.loadHardware()); err != nil {
		return nil, err
	}
	var err error
	if c.lastEvent, err = s.LastEvent(life); err != nil {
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
	slices.SortFunc(records, func(a, b *buffer.Buffer) int { return cmp.Compare(a.Serial, b.Serial) })

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range records {
		if _, found := c.pool(b.Pool); !found && b.Volume != nil {
			return nil, fmt.Errorf("pool %s still holds the buffer %s; put it back in the configuration until that is gone", b.Pool, b.Name)
		}
		c.add(b).saved = store.Clone(b)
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
		c.hosts[h.Name], c.absent[h.Name] = h, c.started
	}
	for _, d := range drives {
		c.drives[d.ID] = d
	}
	c.updateSite()
	return nil
}

func (c *Controller) add(b *buffer.Buffer) *entry {
	e := &entry{work: b, published: make(chan struct{}), progress: map[api.TaskID]*buffer.Transfer{}, keptUntil: time.Now()}
	if b.Phase == buffer.Released {
		c.history = append(c.history, e)
	} else {
		c.active[b.ID] = e
	}
	c.named[b.Name] = append(c.named[b.Name], e)
	c.lastSerial = max(c.lastSerial, b.Serial)
	return e
}

// latest returns the newest job, or persistent buffer, of a name.
func (c *Controller) latest(name string, persistent bool) *entry {
	for _, e := range slices.Backward(c.named[name]) {
		if e.work.Persistent == persistent {
			return e
		}
	}
	return nil
}

// inOrder returns the active buffers that pass the test, oldest first.
func (c *Controller) inOrder(test func(*buffer.Buffer) bool) []*entry {
	var entries []*entry
	for _, e := range c.active {
		if test(e.work) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.work.Serial, b.work.Serial) })
	return entries
}

// Idle reports whether nothing will happen until somebody calls or a hold ends.
func (c *Controller) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.active {
		atRest := e.work.Phase == buffer.Held && e.work.Notified || e.work.Persistent && e.work.Phase == buffer.Ready && !slices.ContainsFunc(e.work.Moves, (*buffer.Move).InFlight)
		if !atRest || e.edits != e.savedEdits {
			return false
		}
	}
	return true
}

func names(entries []*entry) []string {
	var result []string
	for _, e := range entries {
		result = append(result, e.work.Name)
	}
	return result
}
