package beegfs

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

// Plan spells out Create, from the functions that Create itself uses.
func (b *Backend) Plan(v protocol.Volume) (*backend.Plan, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	v.Made = 0
	p, err := b.partOf(ctx, v)
	if err != nil {
		return nil, err
	}
	key := v.KeyFor(model.OwnAccess)
	plan := backend.NewPlan(v.Secret, key)
	plan.Note("nftables admits only root on %v to the ports %v.", p.Peers.List(), p.ports())
	plan.Note("%s holds the secret %s.", p.secretFile(), key)
	if p.leads() {
		p.metadata().Plan(plan, "META0")
		for _, name := range []string{managerName, metaName} {
			plan.Write(filepath.Join(p.dataDir(name), "nodeID"), name+"\n")
		}
		plan.Write(p.manager().settingsFile(), p.manager().settings)
		if p.major > 7 {
			plan.Run(p.initDatabase(p.database()))
		}
		plan.Run(mgmtd.With(p.manager().args...))
		p.metaServer().plan(plan)
	}
	firsts := map[int]int{}
	for _, i := range p.own() {
		p.target(i).Plan(plan, fmt.Sprint("SLICE", i))
		firsts[i] = p.firstOfGroup(i)
		for _, file := range identities(i, firsts[i]) {
			plan.Write(filepath.Join(p.targetDir(i), file[0]), file[1])
		}
	}
	for _, d := range p.storageServers(firsts) {
		d.plan(plan)
	}
	if p.leads() {
		p.planCompletion(plan)
	}
	return plan, nil
}

func (p part) planCompletion(plan *backend.Plan) {
	plan.Write(filepath.Join(p.dir, toolSettingsName), p.toolSettings())
	plan.Note("Until the metadata server and all %d targets are online and good:", len(p.Slices))
	for _, kind := range []string{"meta", "storage"} {
		plan.Run(p.listTargets(kind))
		if p.major == 7 {
			plan.Run(p.reach(kind))
		}
	}
	dir := p.host.ClientDir(p.topDir())
	plan.Note("Every client mounts like this, with a copy of the secret, and a free UDP port in place of 0:")
	plan.Write(filepath.Join(dir, "settings"), clientSettings(p.Volume, p.major, filepath.Join(dir, secretName), 0, p.network.RDMA))
	plan.Run(backend.Modprobe.With(Name), clientMount(p.Volume, dir, p.topDir()))
	plan.Run(backend.InitRootCommands(p.topDir(), p.Owner)...)
	if p.major == 7 {
		plan.Note("Until a new file gets its targets:")
		plan.Run(touch.With(p.topDir()+probe), p.askStripes(), rm.With("-f", p.topDir()+probe))
		plan.Note("After the unmount, %s is restarted once.", mgmtd.Name)
	}
	plan.Run(backend.Umount(p.topDir(), "--lazy"))
}

func (d daemon) plan(plan *backend.Plan) {
	plan.Write(d.settingsFile(), d.settings)
	if d.zone != nil {
		plan.Note("On the CPUs of NUMA zone %d:", *d.zone)
	}
	plan.Run(d.program.With(d.args...))
}
