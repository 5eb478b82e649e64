// Package registry lists the backends. A new one needs its folder, and a line here.
package registry

import (
	"slices"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/beegfs"
	"dataaccelerator/internal/backend/directory"
	"dataaccelerator/internal/backend/lustre"
	"dataaccelerator/internal/backend/moosefs"
)

// All has the default backend first.
var All = []backend.Descriptor{
	moosefs.Descriptor,
	lustre.Descriptor,
	beegfs.Descriptor,
	directory.Descriptor,
}

// Names lists the backends' names, in the order of All.
func Names() []string {
	var names []string
	for _, d := range All {
		names = append(names, d.Name)
	}
	return names
}

// Get returns the descriptor for one of Names. It panics for any other name.
func Get(name string) backend.Descriptor { return All[slices.Index(Names(), name)] }

// OpenWithoutDrives opens the backends that need neither drives nor root, by name.
func OpenWithoutDrives() map[string]backend.Backend {
	opened := map[string]backend.Backend{}
	for _, d := range All {
		if d.InDirectory {
			opened[d.Name] = d.Open(backend.Host{})
		}
	}
	return opened
}
