package state

import (
	"net"
	"net/netip"
	"reflect"
	"slices"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// takeInventory updates the drives on record for a host. A label alone never
// makes a drive: after a restored backup it may cover slices that no record knows.
func (c *Core) takeInventory(h *model.Host, l *link, inventory *protocol.Inventory) {
	// Addresses end up in other hosts' firewalls and files.
	if !isAddress(inventory.Address) {
		inventory.Address = ""
	}
	if !model.LNetPattern.MatchString(inventory.LNet) {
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
			if e.saved != nil {
				c.dispatch(e)
			}
		}
	}
	l.devices = inventory.Devices
	for _, d := range c.drives {
		if d.Host != h.Name {
			continue
		}
		now := *d
		i := slices.IndexFunc(l.devices, func(device model.Device) bool { return device.ID == d.ID })
		now.Missing = i < 0
		if !now.Missing {
			now.Device = l.devices[i]
		}
		if now != *d {
			c.putDrive(&now)
		}
	}
}

func isAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Zone() == ""
}
