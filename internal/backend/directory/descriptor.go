package directory

import "dataaccelerator/internal/backend"

// Name is this backend's name in settings and records.
const Name = "directory"

// Descriptor is this backend's entry in the registry.
var Descriptor = backend.Descriptor{
	Name:        Name,
	Open:        func(backend.Host) backend.Backend { return Backend{} },
	InDirectory: true,
	NewPool:     func() backend.PoolSettings { return backend.FixedCost{} },
}
