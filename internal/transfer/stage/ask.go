package stage

import (
	"path/filepath"
	"slices"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/cache"
	"dataaccelerator/internal/service/checkpoint"
	"dataaccelerator/internal/transfer/mover"
)

// A claim names the entries of a directory that a service saves, although a stage_out line takes the same route.
type claim struct {
	route route
	owns  func(name string) bool
}

// serviceClaims returns what the stage-out must leave to the services.
func (t *task) serviceClaims() (claims []claim) {
	bounds := newBounds(t.Job)
	common := func(source model.Location, destination string) (route, bool) {
		from, sourceErr := bounds.inBuffer(source)
		to, err := bounds.central(destination, true)
		if sourceErr != nil || err != nil { // the service reports it
			return route{}, false
		}
		r := routeOf(from, to)
		return r, t.isStagedOut(r)
	}
	for _, j := range t.Services.Journals {
		if r, ok := common(j.Source, j.Destination); ok {
			claims = append(claims, claim{r, func(string) bool { return true }})
		}
	}
	if c := t.Services.Checkpoint; c != nil {
		if r, ok := common(c.Source, c.Destination); ok {
			names, err := t.newDrain(r.from, r.to).Claims()
			claims = append(claims, claim{r, func(name string) bool { return err != nil || slices.Contains(names, name) }})
		}
	}
	return claims
}

// accounts says which paths in the buffers the services answer for, so that they are no leftovers.
type accounts struct {
	// saved are results that have reached central storage. ignored do not count as results.
	saved, ignored []string
	// mustSave means that a job which wrote files is held unless some result was saved.
	mustSave bool
}

func (t *task) serviceAccounts() (a accounts) {
	place := func(l model.Location) string {
		return filepath.Join(t.Roots[l.Persistent], model.StripedDir, l.Path)
	}
	if c := t.Services.Checkpoint; c != nil {
		a.mustSave = true
		a.ignored = append(a.ignored, filepath.Join(place(c.Source), checkpoint.CommitsDir))
		for _, name := range t.savedCheckpoints() {
			a.saved = append(a.saved, filepath.Join(place(c.Source), name))
		}
	}
	for _, j := range t.Services.Journals {
		a.ignored = append(a.ignored, place(j.Source))
	}
	return a
}

// lines names the lines that were to save something, as in "its LINES none of it".
func (a accounts) lines(stagesOut bool) string {
	switch {
	case !a.mustSave:
		return "stage_out lines saved"
	case !stagesOut:
		return "checkpoint line, with no checkpoint marked complete, saved"
	}
	return "stage_out and checkpoint lines saved"
}

// addUnsavedByServices plans the rescue of what the services hold outside the job's own trees.
func (p *plan) addUnsavedByServices(to string) {
	if p.task.Services.Cache == nil {
		return
	}
	slots := filepath.Join(p.task.Roots[""], model.CacheDir)
	all, err := cache.ListUnsaved(slots)
	if err != nil {
		p.fail(slots, err)
	}
	taken := map[string]bool{}
	for _, f := range all {
		if taken[f.Path] {
			f.Path += "." + filepath.Base(f.Slot)
		}
		taken[f.Path] = true
		p.add(mover.File, to+"/"+f.Path, f.Slot)
	}
}
