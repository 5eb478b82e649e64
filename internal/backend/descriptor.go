package backend

import (
	"cmp"
	"fmt"

	"dataaccelerator/internal/base/setting"
	"dataaccelerator/internal/model"
)

// A Descriptor is all that the rest of dacd knows of a backend. Package registry lists them.
type Descriptor struct {
	// Name is the backend's name in settings and records, and of its directory in a host's state.
	Name string
	// Open returns one host's backend. It does no I/O, since most hosts use only one of the backends.
	Open func(Host) Backend
	// InDirectory means that a pool is a directory that every host sees, and not adopted drives.
	// Such a backend needs no root, and is opened with an empty Host.
	InDirectory bool
	Traits      model.Traits
	// Features lists what its pools offer, beyond what every backend's do.
	Features []model.Feature
	// NewPool returns the settings of one pool, before any key is read.
	NewPool func() PoolSettings
	// Manager, if set, describes the service that each of its volumes must be registered with.
	Manager *model.ManagerKind
	// ManagerDriveKey is the key under [controller] that gives that service a drive to itself.
	ManagerDriveKey string
}

// PoolSettings are a backend's own part of a [[pool]] table.
type PoolSettings interface {
	// Keys returns readers that store into the receiver. Every key is optional.
	Keys() setting.Keys
	// Resolve fills in the defaults for a pool with this grain. It returns the cost
	// even with an error, so that the table's other mistakes are reported too.
	Resolve(grain model.Size) (model.Cost, model.Layout, error)
}

// FixedCost is the PoolSettings of a backend that has no keys.
type FixedCost model.Cost

// Keys returns none.
func (FixedCost) Keys() setting.Keys { return nil }

// Resolve returns the cost, whatever the grain.
func (c FixedCost) Resolve(model.Size) (model.Cost, model.Layout, error) {
	return model.Cost(c), model.Layout{}, nil
}

// leastMeta is the smallest partition that both XFS and ldiskfs, with its journal, can use.
const leastMeta = 320 * model.MiB

// ParseMetaSize reads a setting for the metadata space of each grain.
func ParseMetaSize(text string) (model.Size, error) {
	size, err := model.ParseSize(text)
	if err == nil && size < leastMeta {
		err = fmt.Errorf("%q is too small for a file system; give %s or more", text, leastMeta.Exact())
	}
	return size.RoundUp(model.MiB), err
}

// MetaSize checks such a setting against the grain. If it was not given, it is 1/32 of the grain.
func MetaSize(given, grain model.Size) (model.Size, error) {
	if given > grain {
		return given, fmt.Errorf("the room for metadata is counted for each grain, and %s is more than the grain; give at most %s", given, grain.Exact())
	}
	return cmp.Or(given, max((grain/32).RoundUp(model.MiB), leastMeta)), nil
}
