package server

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// An entry is one buffer in memory.
type entry struct {
	work *model.Buffer
	// saved is what the store holds. It is replaced, never changed.
	saved *model.Buffer
	// edits counts changes to work; savedEdits is its value when saved was taken.
	edits, savedEdits int
	// published is closed and replaced at each commit.
	published chan struct{}
	// progress holds that of the running copies, which is not worth storing.
	progress map[api.TaskID]*model.Transfer
	// assigned lists the hosts that have tasks for this buffer.
	assigned  map[string][]api.Task
	timer     *time.Timer
	keepers   int
	keptUntil time.Time
	notifying bool
	// writing means that its job or copies may be writing. written is the last time that any may have written to its volume.
	writing bool
	written time.Time
	// touched is when it was last edited, and recent holds its last readings.
	touched time.Time
	recent  []model.Count
	// listed is when squeue last showed its job, and unlisted how often it has left it out since.
	listed   time.Time
	unlisted int
}

func (c *Controller) add(b *model.Buffer) *entry {
	e := &entry{work: b, published: make(chan struct{}), progress: map[api.TaskID]*model.Transfer{}, keptUntil: time.Now()}
	if b.Phase == model.Released {
		c.retire(e)
	} else {
		c.active[b.ID] = e
	}
	c.named[b.Name] = append(c.named[b.Name], e)
	c.lastSerial = max(c.lastSerial, b.Serial)
	return e
}

// retire puts a released buffer into history.
func (c *Controller) retire(e *entry) {
	delete(c.active, e.work.ID)
	c.history = append(c.history, e)
	if detach := e.work.Steps[model.Detach]; detach != nil && len(detach.Errors) > 0 {
		c.badDetaches[e] = true
	}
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
func (c *Controller) inOrder(test func(*model.Buffer) bool) []*entry {
	var entries []*entry
	for _, e := range c.active {
		if test(e.work) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.work.Serial, b.work.Serial) })
	return entries
}

func names(entries []*entry) []string {
	var result []string
	for _, e := range entries {
		result = append(result, e.work.Name)
	}
	return result
}

// find resolves a name as people give it. A job id will do while it is
// unambiguous; among released buffers it means the newest.
func (c *Controller) find(name string, visible func(*model.Buffer) bool) (*entry, error) {
	short, id, exact := strings.Cut(name, "@")
	var newest *entry
	var unreleased []*entry
	for _, e := range c.named[short] {
		if e.saved == nil || !visible(e.work) || exact && e.work.ID != model.ID(id) {
			continue
		}
		newest = e
		if e.work.Phase != model.Released && e.work.Phase != model.Erasing {
			unreleased = append(unreleased, e)
		}
	}
	switch {
	case newest == nil:
		return nil, api.NotFound("you have no buffer named %q; dacctl ls --all lists yours", name)
	case len(unreleased) == 0:
		return newest, nil
	case len(unreleased) == 1:
		return unreleased[0], nil
	}
	var choices []string
	for _, e := range unreleased {
		choices = append(choices, e.work.UniqueName()+" ("+string(e.work.Phase)+")")
	}
	return nil, api.Invalid("%s names %d buffers; give one of %s", name, len(choices), strings.Join(choices, ", "))
}

func (c *Controller) findOwn(caller api.Caller, name string) (*entry, error) {
	return c.find(name, func(b *model.Buffer) bool { return c.manages(caller, b) })
}
