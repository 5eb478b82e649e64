package lustre

import (
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/setting"
	"dataaccelerator/internal/model"
)

// Name is this backend's name in settings and records.
const Name = "lustre"

// Descriptor is this backend's entry in the registry.
var Descriptor = backend.Descriptor{
	Name: Name,
	Open: func(host backend.Host) backend.Backend { return New(host) },
	// Clients replay the writes that a crashed server had not committed,
	// but a client that has unmounted or lost power cannot. So writes can be lost.
	Traits:  model.Traits{CachesWrites: true, ForgetsWrites: true, CrashesSwap: true},
	NewPool: func() backend.PoolSettings { return &poolSettings{maxMDTs: DefaultMaxMDTs} },
	Manager: &model.ManagerKind{
		Buffer: "lustre-mgs", Title: "Lustre's MGS",
		LeastSize: minSlice, LeastOverhead: minSlice / 4, // it needs no room for an MDT
		Addresses: hostNIDs,
	},
	ManagerDriveKey: "mgs_drive",
}

// A volume's MDTs are capped, because each is connected to every other target.
const (
	DefaultMaxMDTs = 24
	MostMDTs       = 128
)

const (
	minSlice = 512 * model.MiB
	// mdtBytesPerInode is mkfs.lustre's own choice.
	mdtBytesPerInode = 2560
)

type poolSettings struct {
	mdtSize model.Size
	maxMDTs int
}

func (s *poolSettings) Keys() setting.Keys {
	return setting.Keys{
		"mdt_size": setting.Text(&s.mdtSize, "512MiB", backend.ParseMetaSize),
		"max_mdts": setting.Count(&s.maxMDTs, DefaultMaxMDTs, MostMDTs),
	}
}

func (s *poolSettings) Resolve(grain model.Size) (model.Cost, model.Layout, error) {
	mdtSize, err := backend.MetaSize(s.mdtSize, grain)
	cost := Cost(mdtSize, s.maxMDTs)
	return cost, Layout(grain, cost), err
}

// Cost returns what a volume needs beside its usable bytes, given the MDT space of each grain.
func Cost(mdtSize model.Size, maxMDTs int) model.Cost {
	ostInodes := mdtSize / 4 // an OST has an inode for each of the MDT's
	return model.Cost{
		MinSlice: minSlice, Overhead: mdtSize + ostInodes + 128*model.MiB, OverheadPerMille: 14,
		SliceMemory: 128 * model.MiB,
		Meta:        mdtSize, MaxMetas: maxMDTs, InodeBytes: mdtBytesPerInode,
	}
}

// Layout returns what a pool's volumes must remember of its settings.
func Layout(grain model.Size, cost model.Cost) model.Layout {
	const widest = 64 * model.MiB // mke2fs takes no more
	return model.Layout{InodeSpacing: min(grain/model.Size(cost.InodesPerGrain()), widest)}
}

// hostNIDs lists the addresses on which a host serves Lustre.
func hostNIDs(host model.HostFacts) []string {
	network := host.LNet
	if !backend.IsLNet(network) { // the name ends up in other hosts' mount options
		network = backend.DefaultLNet
	}
	if len(host.Rails) == 0 {
		return []string{host.Address + "@" + network}
	}
	var nids []string
	for _, r := range host.Rails {
		nids = append(nids, r.Address+"@"+network)
	}
	return nids
}
