package stage

import (
	"path/filepath"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// A route is a directory in a buffer and the one that it is copied to, both free of links.
type route struct{ from, to string }

func routeOf(source, destination string) route {
	// One that cannot be looked up is on no route, and its copy fails.
	from, _ := filepath.EvalSymlinks(source)
	to, _ := filepath.EvalSymlinks(destination)
	return route{from, to}
}

// isStagedOut reports whether a stage_out line takes the same route as a service, as one for the whole buffer may.
func (t *task) isStagedOut(r route) bool {
	return r.from != "" && r.to != "" && slices.ContainsFunc(t.planned, func(item mover.Item) bool {
		if item.Kind == mover.File {
			return false
		}
		line := routeOf(item.Source, item.Destination)
		below, err := filepath.Rel(line.from, r.from)
		return err == nil && filepath.IsLocal(below) && filepath.Join(line.to, below) == r.to
	})
}

// passOver leaves to the services what they save in the same place. The stage-out would
// take a journal's copy for somebody's edit, and write over checkpoints that are saved.
func (t *task) passOver(out *protocol.StageOut, planned []mover.Item) func(sourceDir, destinationDir, name string) bool {
	if out.PossibleLoss != "" || !t.Services.Any() {
		return nil
	}
	t.planned = planned
	bounds, owns := newBounds(t.Job), map[route]func(name string) bool{}
	shared := func(source model.Location, destination string) (route, bool) {
		from, sourceErr := bounds.inBuffer(source)
		to, err := bounds.central(destination, true)
		if sourceErr != nil || err != nil { // the service reports it
			return route{}, false
		}
		r := routeOf(from, to)
		return r, t.isStagedOut(r)
	}
	for _, j := range t.Services.Journals {
		if r, ok := shared(j.Source, j.Destination); ok {
			owns[r] = func(string) bool { return true }
		}
	}
	if c := t.Services.Checkpoint; c != nil {
		if r, ok := shared(c.Source, c.Destination); ok {
			// If it cannot tell, neither can the service, which fails the stage-out.
			claims, err := t.newDrain(r.from, r.to).Claims()
			owns[r] = func(name string) bool { return err != nil || slices.Contains(claims, name) }
		}
	}
	return func(sourceDir, destinationDir, name string) bool {
		own := owns[route{sourceDir, destinationDir}]
		return own != nil && own(name)
	}
}
