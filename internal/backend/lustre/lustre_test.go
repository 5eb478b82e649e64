package lustre

import (
	"context"
	"fmt"
	"os"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

var subject = backendtest.Subject{
	New: func(_ context.Context, host backend.Host) (backend.Backend, error) { return New(host), nil },
}

func TestMain(m *testing.M) { os.Exit(backendtest.Main(m, subject)) }

func TestAgainstARecordingOfRealLustre(t *testing.T) {
	backendtest.Replay(t, subject, "testdata/recording.jsonl", false)
}

func TestAnOSTOfAnySizeFitsItsSlice(t *testing.T) {
	for _, grain := range []model.Size{512 * model.MiB, 16 * model.GiB, model.TiB} {
		for _, mdtSize := range []model.Size{320 * model.MiB, max(grain/32, 320*model.MiB), grain} {
			for _, grains := range []model.Size{1, 3, 90} {
				cost := Cost(mdtSize, 1)
				s := model.Slice{Size: grains * grain, Length: grains * placement.Cell(grain, cost), Meta: grains * mdtSize}
				o := target{part: part{Volume: protocol.Volume{Layout: Layout(grain, cost)}}, kind: ost, partition: s.Data()}
				if size, _ := o.sizes(); size >= s.Data().Length {
					t.Errorf("%d grains of %s with MDTs of %s: the OST is cut to its partition's %s", grains, grain, mdtSize, size)
				}
			}
		}
	}
}

func TestIndicesAreConsecutiveFromOneTo288Drives(t *testing.T) {
	cost := Cost(512*model.MiB, DefaultMaxMDTs)
	pool := placement.Pool{Grain: 16 * model.GiB, Cost: cost, Servers: map[string]placement.Server{}}
	for count := 1; count <= 288; count++ {
		host := fmt.Sprint("s", count%24)
		pool.Servers[host] = placement.Server{Memory: 96 * model.GiB}
		pool.Drives = append(pool.Drives, model.Drive{Host: host, Device: model.Device{
			ID: model.DriveID(fmt.Sprint(count)), Start: model.MiB, Length: 1490 * model.GiB, MaxSlices: 255,
		}})
		slices, err := pool.Place(placement.Request{Capacity: model.Size(count) * model.TiB})
		backendtest.Must(t, err)
		pool.AddMeta(nil, slices, 0)
		next := map[kind]int{}
		for _, target := range (part{Volume: protocol.Volume{Slices: protocol.SlicesOf(slices)}}).targets() {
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
