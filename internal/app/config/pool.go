package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"dataaccelerator/internal/backend/beegfs"
	"dataaccelerator/internal/backend/directory"
	"dataaccelerator/internal/backend/lustre"
	"dataaccelerator/internal/backend/moosefs"
	"dataaccelerator/internal/model"
)

// A Pool is one [[pool]] table.
type Pool struct {
	Name, Backend    string
	Grain, UserLimit model.Size
	// Path and Capacity are a directory pool's.
	Path     string
	Capacity model.Size
	// Cost and Layout follow from the backend and its settings.
	Cost   model.Cost
	Layout model.Layout
}

const (
	defaultGrain = 16 * model.GiB
	// leastMeta is what XFS accepts, and what an MDT needs beside its journal.
	leastMeta = 320 * model.MiB
)

// keyOwners names the one backend that each of these keys is for.
var keyOwners = map[string]string{
	"mdt_size": lustre.Name, "max_mdts": lustre.Name,
	"meta_size": beegfs.Name, "chunk_size": beegfs.Name, "stripe_count": beegfs.Name,
}

func (p *Pool) keys() keys {
	return keys{
		"name":         one(&p.Name, "default", parseName),
		"backend":      one(&p.Backend, moosefs.Name, oneOf[string](moosefs.Name, lustre.Name, beegfs.Name, directory.Name)),
		"grain":        one(&p.Grain, "16GiB", parseSize),
		"user_limit":   one(&p.UserLimit, "10TiB", parseSize),
		"path":         one(&p.Path, "/scratch/dac", parsePath),
		"capacity":     one(&p.Capacity, "100TiB", parseSize),
		"mdt_size":     one(&p.Cost.Meta, "512MiB", parseMetaSize),
		"max_mdts":     count(&p.Cost.MaxMetas, lustre.DefaultMaxMDTs, lustre.MostMDTs),
		"meta_size":    one(&p.Cost.Meta, "512MiB", parseMetaSize),
		"chunk_size":   one(&p.Layout.ChunkSize, "1MiB", parseChunkSize),
		"stripe_count": count(&p.Layout.StripeCount, 4, beegfs.MostStripes),
	}
}

func parseMetaSize(text string) (model.Size, error) {
	size, err := model.ParseSize(text)
	if err == nil && size < leastMeta {
		err = fmt.Errorf("%q is too small for a file system; give %s or more", text, leastMeta.Exact())
	}
	return size.RoundUp(model.MiB), err
}

func parseChunkSize(text string) (model.Size, error) {
	size, err := model.ParseSize(text)
	if err == nil && (size < 64*model.KiB || size > model.GiB || size&(size-1) != 0) {
		err = fmt.Errorf("%q will not do; give a power of two from 64KiB to 1GiB, such as 512KiB", text)
	}
	return size, err
}

func (c *Config) readPools(d *document, value any) error {
	notTables := errors.New("start each pool with the line [[pool]], in double brackets")
	tables, _ := value.([]any)
	if len(tables) == 0 {
		return notTables
	}
	c.Pools = nil
	for i, element := range tables {
		table, ok := element.(map[string]any)
		if !ok {
			return notTables
		}
		place, p := ".pool."+strconv.Itoa(i), Pool{Name: "default", Backend: moosefs.Name}
		if !d.take(place, "under [[pool]]", table, p.keys()) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(table)) {
			if owner := keyOwners[key]; owner != "" && owner != p.Backend {
				d.refuse(place+"."+key, "%s: a %s pool has no such setting; remove it, or set backend = %q", key, p.Backend, owner)
			}
		}
		if p.Backend == directory.Name {
			p.completeDirectory(d, place)
		} else {
			p.completeDrives(d, place)
		}
		p.checkGrain(d, place)
		if slices.ContainsFunc(c.Pools, func(earlier Pool) bool { return earlier.Name == p.Name }) {
			d.refuse(place+".name", "an earlier pool is named %s too; give each its own name", p.Name)
		}
		c.Pools = append(c.Pools, p)
	}
	return nil
}

func (p *Pool) completeDirectory(d *document, place string) {
	p.Grain = cmp.Or(p.Grain, model.MiB)
	if p.Path == "" || p.Capacity == 0 {
		d.refuse(place, `a directory pool needs a path and a capacity, such as path = "/scratch/dac" and capacity = "100TiB"`)
	} else if p.Capacity < p.Grain {
		d.refuse(place+".capacity", "capacity: %s is below the grain; give %s or more", p.Capacity, p.Grain.Exact())
	}
	p.Capacity -= p.Capacity % p.Grain
}

func (p *Pool) completeDrives(d *document, place string) {
	if p.Path != "" || p.Capacity != 0 {
		d.refuse(place, `a %s pool is made of adopted drives; remove path and capacity, or set backend = "directory"`, p.Backend)
	}
	p.Grain = cmp.Or(p.Grain, defaultGrain)
	if p.Cost.Meta > p.Grain {
		d.refuse(place, "the room for metadata is counted for each grain, and %s is more than the grain; give at most %s", p.Cost.Meta, p.Grain.Exact())
	}
	meta := cmp.Or(p.Cost.Meta, max((p.Grain/32).RoundUp(model.MiB), leastMeta))
	switch p.Backend {
	case lustre.Name:
		p.Cost = lustre.Cost(meta, cmp.Or(p.Cost.MaxMetas, lustre.DefaultMaxMDTs))
		p.Layout = lustre.Layout(p.Grain, p.Cost)
	case beegfs.Name:
		p.Cost, p.Layout.ChunkSize = beegfs.Cost(meta), cmp.Or(p.Layout.ChunkSize, model.MiB)
	default:
		p.Cost = moosefs.Cost
	}
}

func (p *Pool) checkGrain(d *document, place string) {
	switch least := max(p.Cost.MinSlice, model.MiB); {
	case p.Grain < least:
		d.refuse(place+".grain", "grain: %s is below the smallest slice of %s; give %s or more", p.Grain, p.Backend, least.Exact())
	case p.Grain%model.MiB != 0:
		d.refuse(place+".grain", "grain: it must be whole MiB; give %s, or use a binary unit such as GiB", p.Grain.RoundUp(model.MiB).Exact())
	case p.UserLimit != 0 && p.UserLimit < p.Grain:
		d.refuse(place+".user_limit", "user_limit: %s is below the grain; give %s or more", p.UserLimit, p.Grain.Exact())
	}
}
