//go:build vm

package vm_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/backend/beegfs"
	"dataaccelerator/internal/backend/lustre"
	"dataaccelerator/internal/host/network/firewall"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/guest"
)

var lustreCost = lustre.Cost(320*model.MiB, 2)

var subjects = map[string]backendtest.Subject{
	lustre.Name: {
		Name: lustre.Name, Cost: lustreCost, Layout: lustre.Layout(512*model.MiB, lustreCost), Managed: true,
		Slack: 32 * model.MiB, Lags: true,
		New: func(_ context.Context, host backend.Host) (backend.Backend, error) { return lustre.New(host), nil },
		Leftovers: `{ lctl dl; lctl get_param -n mgs.MGS.filesystems; } 2>/dev/null |
			grep -vE 'MGS|MGC|^params$| (mds MDS|ost OSS) ' || true`,
	},
	beegfs.Name: {
		Name: beegfs.Name, Cost: beegfs.Cost(320 * model.MiB), Layout: model.Layout{ChunkSize: model.MiB}, Slack: 32 * model.MiB, Lags: true,
		New: func(ctx context.Context, host backend.Host) (backend.Backend, error) {
			site := protocol.Site{FirstPort: backendtest.FirstPort, LastPort: backendtest.LastPort}
			return beegfs.New(host), firewall.Guard(ctx, site, host.Name != "c1")
		},
		Leftovers: `pgrep -a '^beegfs-[ms]' || true; ls /proc/fs/beegfs 2>/dev/null || true; nft list ruleset | grep volume_ || true`,
	},
}

// needBackend skips the test unless the backend is installed for the guests.
func needBackend(t testing.TB, name string) {
	program := map[string]string{lustre.Name: "mkfs.lustre", beegfs.Name: "beegfs-storage"}[name]
	for _, extra := range guest.Extras() {
		if _, err := os.Stat(filepath.Join(extra, "usr/sbin", program)); err == nil {
			return
		}
	}
	t.Skipf("no directory in %s has usr/sbin/%s", guest.ExtraVariable, program)
}
