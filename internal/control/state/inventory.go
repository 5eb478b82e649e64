package state

import (
	"net"
	"net/netip"
	"reflect"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// takeInventory updates the drives on record for a host. A labelled device that is on no record is not
// adopted, since after a restore it may hold slices that no record knows.
func (c *Core) takeInventory(h *model.Host, l *link, inventory *protocol.Inventory) {
	clipInventory(inventory)
	// Addresses end up in other hosts' firewalls and files.
	if !isAddress(inventory.Address) {
		inventory.Address = ""
	}
	if !model.NamePattern.MatchString(inventory.LNet) {
		inventory.LNet = ""
	}
	if _, _, err := net.SplitHostPort(inventory.Listen); err != nil || !h.Is(model.ControllerRole) {
		inventory.Listen = ""
	}
	inventory.Rails = slices.DeleteFunc(inventory.Rails, func(r model.Rail) bool { return !isAddress(r.Address) })
	if !reflect.DeepEqual(h.HostFacts, inventory.HostFacts) {
		h.HostFacts = inventory.HostFacts
		c.putHost(h)
		for _, e := range c.inOrder(anyBuffer) {
			if e.saved != nil && needsFactsOf(e.saved, h) {
				c.dispatch(e)
			}
		}
	}
	l.devices = inventory.Devices
	for _, d := range c.drives {
		if d.Host != h.Name {
			continue
		}
		updated := *d
		i := slices.IndexFunc(l.devices, func(device model.Device) bool { return device.ID == d.ID })
		updated.Missing = i < 0
		if !updated.Missing {
			updated.Device = l.devices[i]
		}
		if updated != *d {
			c.putDrive(&updated)
		}
	}
}

// needsFactsOf reports whether b's orders may name h. Otherwise each node that joins would cost a pass over every job's nodes.
func needsFactsOf(b *model.Buffer, h *model.Host) bool {
	// Such a buffer also admits nodes that its own record does not list.
	admitsOthers := b.Persistent || b.Restored || b.Recovered
	return h.Is(model.StorageRole) || admitsOthers || b.OnNode(h.Name)
}

// maxDevices is far more than a server's bays, paths and namespaces together.
const maxDevices = 4096

// clipInventory bounds all of an inventory that reaches a host's record or a drive's.
func clipInventory(inventory *protocol.Inventory) {
	inventory.HostFacts = inventory.Clipped()
	inventory.Boot = model.ClipFact(inventory.Boot)
	inventory.Devices = inventory.Devices[:min(len(inventory.Devices), maxDevices)]
	for i, device := range inventory.Devices {
		inventory.Devices[i] = device.Clipped()
	}
}

func isAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Zone() == ""
}
