package lustre

import (
	"fmt"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
)

// Plan spells out Create, from the functions that Create itself uses.
func (b *Backend) Plan(v protocol.Volume) (*backend.Plan, error) {
	v.Made = 0
	p, err := b.partOf(v)
	if err != nil {
		return nil, err
	}
	network, err := b.host.Network()
	if err != nil {
		return nil, err
	}
	plan := backend.NewPlan()
	planLNet(plan, network)
	for _, t := range p.own() {
		device := fmt.Sprint("SLICE", t.slice)
		if t.kind == mdt {
			device = fmt.Sprint("META", t.slice)
		}
		plan.Run(t.format(device), t.mount(device))
		if set, _ := t.tuning(); t.kind != mgs {
			plan.Run(set)
		}
	}
	if len(p.ownMDTs()) > 0 {
		plan.Note("Until every target is connected, and every OST has objects ready:")
		plan.Run(p.readiness())
	}
	if p.initsRoot() {
		from, err := source(v)
		if err != nil {
			return nil, err
		}
		plan.Run(clientMount(from, p.topDir()))
		plan.Run(p.pinCommands()...)
		plan.Run(p.initRootCommands()...)
		plan.Run(backend.Umount(p.topDir(), "--lazy"))
	}
	return plan, nil
}
