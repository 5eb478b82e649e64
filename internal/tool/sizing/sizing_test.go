package sizing

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/model"
)

const gigabyte = 1_000_000_000

// These are Dell's published configurations.
func TestDellsLimits(t *testing.T) {
	lustre := Hardware{
		Drives: 24, DriveRate: 3.2 * gigabyte, PCIe: 31.5 * gigabyte, Ports: 2, PortRate: 12.5 * gigabyte,
		Clients: 8, ClientRate: 12.5 * gigabyte, DriveSize: 1400 * model.GiB,
	}
	beegfs := Hardware{Drives: 24, DriveRate: 3.2 * gigabyte, AllPorts: 11, PortRate: 12.4 * gigabyte}
	for _, c := range []struct {
		Hardware
		servers int
		want    string
	}{
		{lustre, 1, "25 server ports"}, {lustre, 2, "50 server ports"}, {lustre, 4, "100 server ports, clients"}, {lustre, 8, "100 clients"},
		{beegfs, 6, "136.4 server ports"},
	} {
		c.Servers = c.servers
		if l := c.Limit(); fmt.Sprint(l.Rate/gigabyte, " ", strings.Join(l.BoundBy, ", ")) != c.want {
			t.Errorf("%d servers give %+v, want %s", c.servers, l, c.want)
		}
	}
	if fast, large := lustre.ServersFor(45*gigabyte, 0, 0.95), lustre.ServersFor(45*gigabyte, 134400*model.GiB, 0.95); fast != 2 || large != 4 {
		t.Errorf("45 GB/s takes %d servers, and with 134400GiB %d", fast, large)
	}
}

func TestAnEstimateAllowsForHolesLinksAndInodes(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	err := errors.Join(os.Mkdir(in("small"), 0o755), os.WriteFile(in("sparse"), []byte(strings.Repeat("x", 1<<20)), 0o644),
		os.Truncate(in("sparse"), 1<<40), os.Link(in("sparse"), in("again")), os.Symlink("/", in("root")))
	for i := range 1000 {
		err = errors.Join(err, os.WriteFile(in(fmt.Sprint("small/", i)), []byte("x"), 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	tally, err := Walk(t.Context(), []string{dir}, "moosefs")
	if want := (Tally{1004, model.TiB + 1000, model.MiB + 1000, model.MiB + (8+1000*72)*model.KiB}); err != nil || tally != want {
		t.Fatalf("got %+v, %v; want %+v", tally, err, want)
	}
	if capacity, inodes := tally.Ask(model.Pool{Grain: model.GiB}, model.GiB, 25); capacity != 2*model.GiB || inodes != 0 {
		t.Errorf("with output: %s and %d inodes", capacity, inodes)
	}
	if capacity, inodes := tally.Ask(model.Pool{Grain: model.GiB, InodesPerGrain: 500}, 0, 25); capacity != 3*model.GiB || inodes != 1255 {
		t.Errorf("with few inodes in a grain: %s and %d inodes", capacity, inodes)
	}
	if _, err := Walk(t.Context(), []string{dir, in("absent")}, ""); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing input gave %v", err)
	}
}
