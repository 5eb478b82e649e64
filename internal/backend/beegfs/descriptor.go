package beegfs

import (
	"fmt"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/base/setting"
	"dataaccelerator/internal/model"
)

// Name is this backend's name in settings and records.
const Name = "beegfs"

// Descriptor is this backend's entry in the registry.
var Descriptor = backend.Descriptor{
	Name:    Name,
	Open:    func(host backend.Host) backend.Backend { return New(host) },
	Traits:  model.Traits{CachesWrites: true, ForgetsWrites: true},
	NewPool: func() backend.PoolSettings { return &poolSettings{layout: model.Layout{ChunkSize: model.MiB}} },
}

// MostStripes is the most targets that one file is spread over.
const MostStripes = 256

type poolSettings struct {
	metaSize model.Size
	layout   model.Layout
}

func (s *poolSettings) Keys() setting.Keys {
	return setting.Keys{
		"meta_size":    setting.Text(&s.metaSize, "512MiB", backend.ParseMetaSize),
		"chunk_size":   setting.Text(&s.layout.ChunkSize, "1MiB", parseChunkSize),
		"stripe_count": setting.Count(&s.layout.StripeCount, 4, MostStripes),
	}
}

func (s *poolSettings) Resolve(grain model.Size) (model.Cost, model.Layout, error) {
	metaSize, err := backend.MetaSize(s.metaSize, grain)
	return Cost(metaSize), s.layout, err
}

func parseChunkSize(text string) (model.Size, error) {
	size, err := model.ParseSize(text)
	inRange := 64*model.KiB <= size && size <= model.GiB
	powerOfTwo := size&(size-1) == 0
	if err == nil && (!inRange || !powerOfTwo) {
		err = fmt.Errorf("%q will not do; give a power of two from 64KiB to 1GiB, such as 512KiB", text)
	}
	return size, err
}

// Cost returns what a volume needs beside its usable bytes, given the metadata space of each grain.
func Cost(metaSize model.Size) model.Cost {
	return model.Cost{
		MinSlice: 512 * model.MiB, Overhead: metaSize + xfs.LogSize + bookkeeping, OverheadPerMille: 5,
		VolumeMemory: 256 * model.MiB, VolumePorts: 3, SliceMemory: 96 * model.MiB,
		Meta: metaSize, MaxMetas: 1,
	}
}
