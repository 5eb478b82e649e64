package fabrics

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/loop"
	"dataaccelerator/internal/host/network/firewall"
	"dataaccelerator/internal/model"
)

const targetDir = "/sys/kernel/config/nvmet"

// A Target serves the raw slices of one host. The kernel holds all of its state. A nil Target serves none.
type Target struct {
	Host   string
	Device func(context.Context, model.Slice) (string, error)
}

func (t *Target) holds(v protocol.Volume) bool {
	return t != nil && slices.ContainsFunc(v.Raw, func(s protocol.Slice) bool { return s.Host == t.Host })
}

// admissionID keeps these admissions apart from those of the file system.
func admissionID(v protocol.Volume) model.ID { return v.ID + "_raw" }

func portDir(port int) string { return fmt.Sprint(targetDir, "/ports/", port) }

// Export serves the node devices that lie on this host. What is already served stays.
func (t *Target) Export(ctx context.Context, v protocol.Volume) error {
	if !t.holds(v) {
		return nil
	}
	var ports []int
	for index := range v.NodeDevices.Count {
		if s := v.Raw[min(index/v.NodeDevices.PerSlice, len(v.Raw)-1)]; s.Host == t.Host {
			offset := v.NodeDevices.Size() * model.Size(index%v.NodeDevices.PerSlice)
			if err := t.exportNodeDevice(ctx, v.ID, v.NodeDevice(index), s.Slice, offset); err != nil {
				return fmt.Errorf("serve slice %d of drive %s over NVMe/TCP: %w", s.Number, s.Drive, err)
			}
			ports = append(ports, s.Port)
		}
	}
	return firewall.Admit(ctx, admissionID(v), ports, v.Peers.List())
}

func (t *Target) exportNodeDevice(ctx context.Context, id model.ID, node model.NodeDevice, s model.Slice, offset model.Size) error {
	n := names{id, node.Key}
	subsystem := filepath.Join(targetDir, "subsystems", n.subsystem())
	host := filepath.Join(targetDir, "hosts", n.host())
	port := portDir(node.Port)
	if _, err := os.Lstat(filepath.Join(port, "subsystems", n.subsystem())); err == nil {
		return nil // that link is made last
	}
	device, err := t.Device(ctx, s)
	if err != nil {
		return err
	}
	family := "ipv4"
	if strings.Contains(node.Address, ":") {
		family = "ipv6"
	}
	if err := errors.Join(
		configure(host),
		configure(subsystem, "attr_allow_any_host", "0", "attr_serial", n.derive("serial")[:16]),
		link(host, subsystem+"/allowed_hosts"),
		addNamespace(subsystem, n, Swap, device, offset, node.Swap),
		addNamespace(subsystem, n, Block, device, offset+node.Swap, node.Block),
		configure(port, "addr_trtype", "tcp", "addr_adrfam", family, "addr_traddr", node.Address, "addr_trsvcid", fmt.Sprint(node.Port)),
	); err != nil {
		return err
	}
	return link(subsystem, port+"/subsystems")
}

// addNamespace serves a part of a slice through a loop device, which goes when the namespace does.
func addNamespace(subsystem string, n names, kind Kind, slice string, offset, size model.Size) error {
	dir := fmt.Sprint(subsystem, "/namespaces/", int(kind))
	if size == 0 || attribute(dir, "enable") == "1" {
		return nil
	}
	device, err := loop.Attach(slice, loop.Window{Offset: int64(offset), Size: int64(size), Direct: true})
	if err != nil {
		return err
	}
	defer device.Close()
	return configure(dir, "device_path", device.Name(), "device_uuid", n.uuid(kind.String()), "enable", "1")
}

// configure makes a configfs item, and sets attributes, given as pairs of name and value.
// It skips those that are right already, because an item in use refuses every write.
func configure(dir string, pairs ...string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for pair := range slices.Chunk(pairs, 2) {
		if attribute(dir, pair[0]) == pair[1] {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0); err != nil {
			return err
		}
	}
	return nil
}

func link(item, dir string) error {
	if err := os.Symlink(item, filepath.Join(dir, filepath.Base(item))); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Unexport cuts the nodes off, and frees the slices.
func (t *Target) Unexport(ctx context.Context, v protocol.Volume) error {
	if !t.holds(v) {
		return nil
	}
	var err error
	own := prefixOf(v.ID) + "*"
	removeAll := func(pattern string) {
		items, _ := filepath.Glob(filepath.Join(targetDir, pattern)) // an id has no special characters
		for _, item := range items {
			err = errors.Join(err, os.Remove(item))
		}
	}
	removeAll("ports/*/subsystems/" + own)
	for _, s := range v.Raw {
		if s.Host == t.Host {
			removeAll(fmt.Sprint("ports/", s.Port))
		}
	}
	removeAll("subsystems/" + own + "/allowed_hosts/*")
	removeAll("subsystems/" + own + "/namespaces/*")
	removeAll("subsystems/" + own)
	removeAll("hosts/" + own)
	return errors.Join(err, firewall.Revoke(ctx, admissionID(v)))
}
