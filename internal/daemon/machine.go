package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/agent"
	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/moosefs"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/drive"
	"dataaccelerator/internal/firewall"
	"dataaccelerator/internal/pki"
)

// A clusterHost learns its default address only once it reaches the controller.
type clusterHost struct {
	*agent.Host
	defaultIP func() string
}

func (h clusterHost) Inventory(ctx context.Context) (api.Inventory, error) {
	inventory, err := h.Host.Inventory(ctx)
	inventory.Address = cmp.Or(inventory.Address, h.defaultIP())
	return inventory, err
}

// machine returns this host with all that its roles and its user allow.
func (m *member) machine(p *process, authority pki.Fingerprint, defaultIP func() string) (clusterHost, error) {
	host, serves := clusterHost{p.machine(), defaultIP}, p.self.Is(buffer.StorageRole)
	host.Facts = buffer.HostFacts{Address: m.Address, Switch: m.Switch}
	if os.Geteuid() != 0 {
		slog.Warn("without root, this host can use only directory pools, and serves only this user")
		return host, nil
	}
	backendDir, drivesDir := filepath.Join(m.dir.path, moosefs.Name), filepath.Join(m.dir.path, "drives")
	if err := makeDirs(0o700, backendDir, drivesDir); err != nil {
		return host, err
	}
	device := func(context.Context, buffer.Slice) (string, error) {
		return "", fmt.Errorf("%s does not have the storage role", m.Name)
	}
	if serves {
		drives := drive.NewManager(drive.Settings{
			Patterns: m.Storage.Drives, Cluster: authority.Cluster(), Zero: m.Storage.Zero, Dir: drivesDir,
		})
		host.Drives, device = drives, drives.Device
		var system unix.Sysinfo_t
		if err := unix.Sysinfo(&system); err != nil {
			return host, fmt.Errorf("measure the memory: %w", err)
		}
		host.Facts.Memory = cmp.Or(m.Storage.Memory, buffer.Size(system.Totalram)*buffer.Size(system.Unit)/2)
	}
	host.Backends[moosefs.Name] = moosefs.New(backend.Host{Name: m.Name, Dir: backendDir, Device: device})
	host.Guard = func(ctx context.Context, site api.Site) error {
		if site.FirstPort == 0 {
			return nil // no pool opens a port
		}
		return firewall.Guard(ctx, site, serves)
	}
	return host, nil
}
