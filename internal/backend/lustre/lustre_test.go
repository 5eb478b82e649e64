package lustre

import (
	"context"
	"fmt"
	"os"
	"testing"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/placement"
)

var subject = backendtest.Subject{
	New: func(_ context.Context, host backend.Host) (backend.Backend, error) { return New(host), nil },
}

func TestMain(m *testing.M) { os.Exit(backendtest.Main(m, subject)) }

func TestAgainstARecordingOfRealLustre(t *testing.T) {
	backendtest.Replay(t, subject, "testdata/recording.jsonl", false)
}

func TestAnOSTOfAnySizeFitsItsSlice(t *testing.T) {
	for _, grain := range []buffer.Size{512 * buffer.MiB, 16 * buffer.GiB, buffer.TiB} {
		for _, mdtSize := range []buffer.Size{320 * buffer.MiB, max(grain/32, 320*buffer.MiB), grain} {
			for _, grains := range []buffer.Size{1, 3, 90} {
				cost := Cost(mdtSize, 1)
				s := buffer.Slice{Size: grains * grain, Length: grains * placement.Cell(grain, cost), Meta: grains * mdtSize}
				o := target{part: part{Volume: buffer.Volume{Layout: Layout(grain, cost)}}, kind: ost, partition: s.Data()}
				if size, _ := o.sizes(); size >= s.Data().Length {
					t.Errorf("%d grains of %s with MDTs of %s: the OST is cut to its partition's %s", grains, grain, mdtSize, size)
				}
			}
		}
	}
}

func TestIndicesAreConsecutiveFromOneTo288Drives(t *testing.T) {
	cost := Cost(512*buffer.MiB, DefaultMaxMDTs)
	pool := placement.Pool{Grain: 16 * buffer.GiB, Cost: cost, Servers: map[string]placement.Server{}}
	for count := 1; count <= 288; count++ {
		host := fmt.Sprint("s", count%24)
		pool.Servers[host] = placement.Server{Memory: 96 * buffer.GiB}
		pool.Drives = append(pool.Drives, buffer.Drive{Host: host, Device: buffer.Device{
			ID: buffer.DriveID(fmt.Sprint(count)), Start: buffer.MiB, Length: 1490 * buffer.GiB, MaxSlices: 255,
		}})
		slices, err := pool.Place(placement.Request{Capacity: buffer.Size(count) * buffer.TiB})
		backendtest.Must(t, err)
		pool.AddMeta(nil, slices, 0)
		next := map[kind]int{}
		for _, target := range (part{Volume: buffer.Volume{Slices: slices}}).targets() {
			if target.index != next[target.kind] {
				t.Fatalf("of %d drives, %s follows index %d", count, target.name(), next[target.kind]-1)
			}
			next[target.kind]++
		}
		if next[ost] != count || next[mdt] != min(count, DefaultMaxMDTs) {
			t.Fatalf("%d drives have the targets %v", count, next)
		}
	}
}
