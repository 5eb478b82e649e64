package config

import (
	"slices"
	"strings"
	"testing"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/registry"
	"dataaccelerator/internal/base/setting"
	"dataaccelerator/internal/model"
)

// toyPool has a key of its own, and one that BeeGFS has too, with a wider range.
type toyPool struct{ mirrors, stripes int }

func (p *toyPool) Keys() setting.Keys {
	return setting.Keys{"mirrors": setting.Count(&p.mirrors, 2, 3), "stripe_count": setting.Count(&p.stripes, 4, 1000)}
}

func (p *toyPool) Resolve(grain model.Size) (model.Cost, model.Layout, error) {
	return model.Cost{MinSlice: model.GiB, Overhead: grain * model.Size(p.mirrors)}, model.Layout{StripeCount: p.stripes}, nil
}

func TestANewBackendNeedsOnlyItsLineInTheRegistry(t *testing.T) {
	before := registry.All
	t.Cleanup(func() { registry.All = before })
	registry.All = append(slices.Clip(before), backend.Descriptor{
		Name: "toy", NewPool: func() backend.PoolSettings { return &toyPool{} }, ManagerDriveKey: "toy_drive",
	})

	c, err := Parse("f", []byte("[controller]\ntoy_drive = 's1:/dev/sdb'\n[[pool]]\nbackend = 'toy'\nmirrors = 2\nstripe_count = 1000"))
	if err != nil {
		t.Fatal(err)
	}
	if p := c.Pools[0]; p.Cost.Overhead != 2*defaultGrain || p.Layout.StripeCount != 1000 || c.Controller.ManagerDrives["toy"] != "s1:/dev/sdb" {
		t.Errorf("got the pool %+v and the drives %v", p, c.Controller.ManagerDrives)
	}
	for text, want := range map[string]string{
		"[[pool]]\nmirrors = 2":                             `f:2: mirrors: a moosefs pool has no such setting; remove it, or set backend = "toy"`,
		"[[pool]]\nbackend = 'toy'\nmirrors = 4":            "f:3: mirrors: give a whole number from 1 to 3",
		"[[pool]]\nbackend = 'toy'\ngrain = '512MiB'":       "f:3: grain: 512MiB is below the smallest slice of toy",
		"[[pool]]\nbackend = 'beegfs'\nstripe_count = 1000": "f:3: stripe_count: give a whole number from 1 to 256",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestPoolsGetTheirBackendsDefaults(t *testing.T) {
	for text, want := range map[string]model.Layout{
		"backend = 'lustre'":                        {InodeSpacing: 81920},
		"backend = 'lustre'\nmdt_size = '5GiB'":     {InodeSpacing: 8192},
		"backend = 'beegfs'":                        {ChunkSize: model.MiB},
		"backend = 'BeeGFS'\nchunk_size = '512KiB'": {ChunkSize: 512 * model.KiB},
	} {
		c, err := Parse("f", []byte("[[pool]]\n"+text))
		if err != nil || c.Pools[0].Layout != want || c.Pools[0].Cost.Meta == 0 {
			t.Errorf("%q gave %+v, %v; want %+v", text, c.Pools, err, want)
		}
	}
}
