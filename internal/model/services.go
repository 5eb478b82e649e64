package model

import (
	"fmt"
	"time"
)

// Services are what a job's mover does for it while it runs, and finishes in the stage-out.
type Services struct {
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Journals   []Journal   `json:"journals,omitempty"`
	Cache      *Cache      `json:"cache,omitempty"`
}

// A Checkpoint line has each complete entry of Source drained to Destination.
type Checkpoint struct {
	Line        int      `json:"line"`
	Source      Location `json:"source"`
	Destination string   `json:"destination"`
	Keep        int      `json:"keep"`
	// Marker is the name of a file that shows a directory to be complete.
	Marker string `json:"marker"`
}

// A Journal line has what is appended to the files under Source appended under Destination.
type Journal struct {
	Line        int           `json:"line"`
	Source      Location      `json:"source"`
	Destination string        `json:"destination"`
	Interval    time.Duration `json:"interval_ns"`
}

// A Cache shows a central directory through the buffer.
type Cache struct {
	Dir      string `json:"dir"`
	Capacity Size   `json:"capacity_bytes"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// Any reports whether there is a service to run.
func (s Services) Any() bool { return s.Checkpoint != nil || len(s.Journals) > 0 || s.Cache != nil }

// Services returns those that b's request asks for.
func (b *Buffer) Services() Services {
	r := b.Request
	s := Services{Checkpoint: r.Checkpoint, Journals: r.Journals}
	if r.Job != nil && r.Job.Cached != "" && b.Volume != nil {
		s.Cache = &Cache{Dir: r.Job.Cached, Capacity: b.Volume.Capacity, ReadOnly: !r.Job.Has(Striped)}
		if b.NodeDevices.PerSlice == 0 {
			s.Cache.Capacity -= b.NodeDevices.Size() * Size(b.NodeDevices.Count)
		}
	}
	return s
}

// Saves reports whether b has anything to stage out.
func (b *Buffer) Saves() bool {
	s := b.Services()
	return len(b.StagesOut()) > 0 || s.Checkpoint != nil || len(s.Journals) > 0 || s.Cache != nil && !s.Cache.ReadOnly
}

// UsesMover reports whether b's mover has, or has had, anything to do.
func (b *Buffer) UsesMover() bool {
	return len(b.Request.StageIn) > 0 || len(b.Moves) > 0 || b.Saves() || b.Services().Any()
}

// unsaved describes all that a stage-out would save.
func (b *Buffer) unsaved() (all []string) {
	add := func(line int, what string) {
		if line > 0 {
			what = fmt.Sprintf("line %d, %s", line, what)
		}
		all = append(all, what)
	}
	for _, s := range b.StagesOut() {
		if s.Type == List {
			add(s.Line, "the files listed in "+s.Central)
		} else {
			add(s.Line, fmt.Sprintf("%s to %s", s.Buffer, s.Central))
		}
	}
	s := b.Services()
	if c := s.Checkpoint; c != nil {
		add(c.Line, "the newest checkpoint for "+c.Destination)
	}
	for _, j := range s.Journals {
		add(j.Line, "the journals for "+j.Destination)
	}
	if s.Cache != nil && !s.Cache.ReadOnly {
		add(b.Request.Job.Line, "the cached writes to "+s.Cache.Dir)
	}
	return all
}

// Save reports whether a service saves results.
func (s Services) Save() bool { return len(s.Destinations()) > 0 }

// TakeBuffer reports whether a service keeps its own data in the job's buffer, in place of the job's files.
func (s Services) TakeBuffer() bool { return s.Cache != nil }

// Undoing returns those that have something to undo before their buffer is erased unsaved.
func (s Services) Undoing() Services { return Services{Cache: s.Cache} }

// Sources returns the directories in buffers that the services save.
func (s Services) Sources() (all []Location) {
	if c := s.Checkpoint; c != nil {
		all = append(all, c.Source)
	}
	for _, j := range s.Journals {
		all = append(all, j.Source)
	}
	return all
}

// Destinations returns the central directories that the services write.
func (s Services) Destinations() (all []string) {
	if c := s.Checkpoint; c != nil {
		all = append(all, c.Destination)
	}
	for _, j := range s.Journals {
		all = append(all, j.Destination)
	}
	if s.Cache != nil && !s.Cache.ReadOnly {
		all = append(all, s.Cache.Dir)
	}
	return all
}

// Shown returns the central directory that a service shows at a path on the job's nodes.
func (s Services) Shown(mountRoot, token, path string) (central string, found bool) {
	if s.Cache != nil && path == Beside(mountRoot, token, CacheThing) {
		return s.Cache.Dir, true
	}
	return "", false
}

// Dirs names the directories that the services need at the top of the job's buffer.
func (s Services) Dirs() []string {
	if s.Cache != nil {
		return []string{CacheDir}
	}
	return nil
}
