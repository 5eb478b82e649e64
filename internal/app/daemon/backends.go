package daemon

import (
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/beegfs"
	"dataaccelerator/internal/backend/lustre"
	"dataaccelerator/internal/backend/moosefs"
)

// A kind is a backend on drives, with what the controller must know of it. controller.Pool explains the traits.
type kind struct {
	open func(backend.Host) backend.Backend

	cachesWrites, forgetsWrites, crashesSwap, shares bool
}

var kinds = map[string]kind{
	moosefs.Name: {open: func(h backend.Host) backend.Backend { return moosefs.New(h) }, forgetsWrites: true, shares: true},
	// Lustre's clients replay what a server had not committed, but not those that have unmounted or lost their power too.
	lustre.Name: {open: func(h backend.Host) backend.Backend { return lustre.New(h) }, cachesWrites: true, forgetsWrites: true, crashesSwap: true},
	beegfs.Name: {open: func(h backend.Host) backend.Backend { return beegfs.New(h) }, cachesWrites: true, forgetsWrites: true},
}
