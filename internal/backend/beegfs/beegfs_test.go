package beegfs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

var subject = backendtest.Subject{
	New: func(_ context.Context, host backend.Host) (backend.Backend, error) { return New(host), nil },
}

func TestMain(m *testing.M) { os.Exit(backendtest.Main(m, subject)) }

// standIn only marks its directories, as a daemon does at its first start. The recording answers for the rest.
const standIn = `#!/bin/sh
for dir in $(sed -n 's/^store.*Directory = //p' "${1#cfgFile=}" | tr , ' '); do touch "$dir/format.conf"; done
exec sleep infinity
`

func TestAgainstARecordingOfRealBeeGFS(t *testing.T) {
	need.Program(t, "mkfs.xfs", "xfsprogs")
	need.Program(t, "nft", "nftables")
	bin := t.TempDir()
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	for _, p := range []backend.Program{mgmtd, meta, storage} {
		backendtest.Must(t, os.WriteFile(filepath.Join(bin, p.Name), []byte(standIn), 0o755))
	}
	backendtest.Replay(t, subject, "testdata/recording.jsonl", true)
}

// planFor lays out a server with two zones and two rails, which has grown once.
func planFor(version string) (string, error) {
	v := protocol.Volume{ID: "id", Secret: "the-secret", Port: 61000, Layout: model.Layout{ChunkSize: 64 * model.KiB, StripeCount: 2}}
	slice := func(address string, zone, batch int) protocol.Slice {
		stored := model.Slice{Host: "s1", Size: model.GiB, Length: 2 * model.GiB, Meta: model.MiB, Batch: batch}
		return protocol.Slice{Slice: stored, Address: address, NUMA: &zone}
	}
	v.Slices = []protocol.Slice{
		slice("10.0.0.1", 0, 0), slice("10.0.0.2", 1, 0), slice("10.0.0.1", 0, 0), slice("10.0.0.1", 1, 0), slice("10.0.0.1", 0, 4),
	}
	v.Capacity = 5 * model.GiB
	plan, err := New(backend.Host{
		Name: "s1", Dir: "/state",
		Execute: func(context.Context, backend.Command) (string, error) { return version + "\n", nil },
		Network: func() (backend.Network, error) {
			return backend.Network{RDMA: true, Rails: []model.Rail{{Interface: "ib0", Address: "10.0.0.1"}, {Interface: "ib1", Address: "10.0.0.2"}}}, nil
		},
	}).Plan(v)
	if err != nil {
		return "", err
	}
	if strings.Contains(plan.String(), v.KeyFor(model.OwnAccess)) {
		return "", fmt.Errorf("the plan shows the secret:\n%s", plan)
	}
	return plan.String(), nil
}

func TestADaemonForEachZoneAndRail(t *testing.T) {
	plan, err := planFor("7.4.5")
	backendtest.Must(t, err)
	var got []string
	daemon := regexp.MustCompile(`(?s)connUseRDMA = true\n[^#]*?storeStorageDirectory = (\S+).*?connInterfacesList = (\S+).*?zone (\d)`)
	for _, match := range daemon.FindAllStringSubmatch(plan, -1) {
		got = append(got, strings.NewReplacer("/state/volumes/id/slice-", "", "/target", "").Replace(strings.Join(match[1:], " ")))
	}
	if diff := cmp.Diff([]string{"0,2 ib0 0", "1 ib1 1", "3 ib0 1", "4 ib0 0"}, got); diff != "" {
		t.Errorf("%s\n%s", diff, plan)
	}
}

func TestVersions(t *testing.T) {
	plan, err := planFor("8.3.1")
	backendtest.Must(t, err)
	_, settings, _ := strings.Cut(plan, "mgmtd/settings <<'END'\n")
	settings, _, _ = strings.Cut(settings, "END")
	var manager struct {
		Port int `toml:"grpc-port"`
	}
	if err := toml.Unmarshal([]byte(settings), &manager); err != nil || manager.Port != 61002 || strings.Contains(plan, "PortTCP") {
		t.Errorf("%v:\n%s", err, plan)
	}
	for _, version := range []string{"7.3.4", "9.0.0", ""} {
		if _, err := planFor(version); err == nil || !strings.Contains(err.Error(), "install 7.4 or 8") {
			t.Errorf("version %q gave %v", version, err)
		}
	}
}
