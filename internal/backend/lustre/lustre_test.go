package lustre

import (
	"context"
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
