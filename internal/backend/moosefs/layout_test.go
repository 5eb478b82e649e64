package moosefs

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
	"dataaccelerator/test/seeded"
)

func TestGrowthLeavesChunkserversAlone(t *testing.T) {
	seeded.Use(t, 100)
	rapid.Check(t, func(t *rapid.T) {
		var all []model.Slice
		var before []chunkserver
		batches := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]string{"s1", "s2"}), 1, 40), 1, 4).Draw(t, "batches")
		for _, batch := range batches {
			given, paid := map[string]int{}, 0
			for _, host := range batch {
				s := model.Slice{Host: host}
				given[host]++
				if given[host] <= Cost.MaxDaemons {
					s.Memory, paid = Cost.SliceMemory, paid+1
				}
				all = append(all, s)
			}
			after := chunkservers(protocol.SlicesOf(all))
			if len(after) != len(before)+paid || len(before) > 0 && !cmp.Equal(before, after[:len(before)], cmp.AllowUnexported(chunkserver{})) {
				t.Fatalf("with %d more paid for, %v became %v", paid, before, after)
			}
			before = after
		}
		served := make([]int, len(all))
		for _, c := range before {
			for _, i := range c.indexes {
				if all[i].Host == c.Host {
					served[i]++
				}
			}
		}
		if slices.Min(served) != 1 || slices.Max(served) != 1 {
			t.Fatalf("the slices have %v chunkservers on their hosts", served)
		}
	})
}

func TestEverySliceHasAMargin(t *testing.T) {
	for grain := Cost.MinSlice; grain < 64*model.TiB; grain *= 2 {
		if m := margin(protocol.Slice{Slice: model.Slice{Size: grain, Length: placement.Cell(grain, Cost)}}); m < 128*model.MiB {
			t.Errorf("a slice of %s has a margin of %s, less than two chunks", grain, m)
		}
	}
}

func TestBadOrdersAreRefused(t *testing.T) {
	for text, spoil := range map[string]func(*protocol.Volume){
		"not a volume's identity": func(v *protocol.Volume) { v.ID = "../other" },
		"lacks the volume's":      func(v *protocol.Volume) { v.Secret = "" },
		"no slices":               func(v *protocol.Volume) { v.Slices = nil },
		"2 finished slices of 1":  func(v *protocol.Volume) { v.Made = 2 },
		`"127.0.0.1"`:             func(v *protocol.Volume) { v.Slices[0].Address = "127.0.0.1" },
		"needs the IPv4 address":  func(v *protocol.Volume) { v.Slices[0].Address = "fd00::1" },
	} {
		v := protocol.Volume{ID: "id", Secret: "secret", Slices: []protocol.Slice{{Slice: model.Slice{Host: "s1"}, Address: "10.0.0.1"}}}
		spoil(&v)
		wantError(t, New(backend.Host{Name: "s1", Dir: t.TempDir()}).Create(t.Context(), v), text)
	}
}

func TestWideVolume(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(slices.Repeat([]*bt.Host{c.S1}, Cost.MaxDaemons+2)...))
	if n := len(c.S1.Processes(mfschunkserver.Name)); n != Cost.MaxDaemons {
		t.Errorf("%d chunkservers run, want %d", n, Cost.MaxDaemons)
	}
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	if size, _ := bt.Room(t, dir); size != v.Capacity {
		t.Errorf("df shows %s, want %s", size, v.Capacity)
	}
	for i := range 5 * len(v.Slices) {
		bt.Write(t, fmt.Sprint(dir, "/", i), []byte("data"))
	}
	p := part{dir: filepath.Join(c.S1.StateDir(), "volumes", string(v.ID))}
	for i := range v.Slices {
		if chunks, _ := filepath.Glob(p.chunkDir(i) + "/*/chunk_*"); len(chunks) == 0 {
			t.Errorf("slice %d has no data", i)
		}
	}
}
