package moosefs

import (
	"fmt"
	"path/filepath"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

// Plan spells out Create, from the functions that Create itself uses.
func (b *Backend) Plan(v protocol.Volume) (*backend.Plan, error) {
	p, err := b.partOf(v)
	if err != nil {
		return nil, err
	}
	plan := backend.NewPlan(v.Secret, p.serverKey(), p.trashKey(),
		v.KeyFor(model.OwnAccess), v.KeyFor(model.GuestRead), v.KeyFor(model.GuestWrite))
	plan.Note("nftables admits only root on %v to the ports %v.", p.Peers.List(), p.ports())
	for _, c := range p.ownChunkservers(len(p.Slices)) {
		for _, i := range c.indexes {
			p.fileSystem(i).Plan(plan, fmt.Sprint("SLICE", i))
			if i == 0 {
				p.planMaster(plan)
			}
		}
		settings, drives := p.chunkserverFiles(c)
		plan.Write(drives, p.driveList(c))
		plan.Write(settings, p.chunkserverSettings(c, p.chunkserverDir(c), drives))
		plan.Run(mfschunkserver.With(chunkserverArguments(settings)...))
	}
	if p.leads() {
		open := filepath.Join(p.metadataDir(), masterConfig)
		plan.Note("Once every chunkserver has joined:")
		plan.Write(open, p.openSettings(p.reserve()))
		plan.Run(mfsmaster.With("-c", open, "reload"))
		plan.Note("dacd then asks the master for one copy of each chunk, a trash that dacd empties, and a soft quota of %s.", p.Capacity)
	}
	return plan, nil
}

func (p part) planMaster(plan *backend.Plan) {
	plan.Note("%s starts as the text %q.", filepath.Join(p.metadataDir(), "metadata.mfs"), emptyMetadata)
	plan.Write(p.masterFile("exports.cfg"), p.exports())
	plan.Write(p.masterFile(masterConfig), p.closedSettings())
	plan.Run(backend.Program{Name: "cd"}.With(p.masterFile("")), mfsmaster.With(masterArguments...))
}
