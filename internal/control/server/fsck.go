package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// A flaw is a finding, with its repair if there is one.
type flaw struct {
	api.Finding
	repair func(context.Context, api.Caller) error
}

func (c *Controller) fsck(ctx context.Context, caller api.Caller, r api.FsckRequest) (api.FsckResponse, error) {
	response := api.FsckResponse{Findings: []api.Finding{}, Repaired: []api.Finding{}}
	flaws, examined := c.findFlaws(ctx)
	if r.Repair {
		failures := map[api.Finding]error{}
		for _, f := range flaws {
			if f.repair != nil {
				failures[f.Finding] = f.repair(ctx, caller)
			}
		}
		before := flaws
		flaws, examined = c.findFlaws(ctx)
		for _, f := range before {
			i := slices.IndexFunc(flaws, func(now flaw) bool { return now.Finding == f.Finding })
			if err := failures[f.Finding]; i >= 0 && err != nil {
				flaws[i].Fix = err.Error()
			} else if i < 0 && err == nil && f.repair != nil {
				response.Repaired = append(response.Repaired, f.Finding)
			}
		}
	}
	for _, f := range flaws {
		response.Findings = append(response.Findings, f.Finding)
	}
	response.Examined = examined
	return response, ctx.Err()
}

func (c *Controller) findFlaws(ctx context.Context) (flaws []flaw, examined []string) {
	_, _, unlisted, err := c.sortByQueue(ctx)
	if err != nil {
		flaws = append(flaws, flaw{Finding: api.Finding{
			Check: "slurm", Problem: "its queue is unknown: " + err.Error(), Fix: "start slurmctld, and put squeue on an admin host's PATH",
		}})
	}
	asked := time.Now()
	c.rescan(ctx, func(*model.Host) bool { return true })
	c.mu.Lock()
	defer c.mu.Unlock()
	examined = []string{}
	unclean := c.unclean()
	for _, host := range slices.Sorted(maps.Keys(c.hosts)) {
		if s := c.surveys[host]; s == nil || s.at.Before(asked) || s.holdings == nil {
			flaws = append(flaws, flaw{Finding: api.Finding{
				Host: host, Check: "link", Problem: "its dacd gave no account of what it holds", Fix: "start or upgrade it, and read its log",
			}})
			continue
		}
		examined = append(examined, host)
		if jobs := unclean[host]; len(jobs) > 0 {
			flaws = append(flaws, flaw{api.Finding{
				Host: host, Check: "mounts", Problem: "it has mounts of the jobs " + strings.Join(jobs, ", ") + ", which are not running on record",
				Fix: "--repair unmounts them, once their processes have ended",
			}, func(context.Context, api.Caller) error { c.sweep(host); return nil }})
		}
	}
	for _, e := range unlisted {
		if awaitsSlurm(e.work) {
			flaws = append(flaws, flaw{api.Finding{
				Check: "slurm", Problem: "Slurm does not know the job of " + e.work.UniqueName(), Fix: "--repair saves its output, and then releases it",
			}, func(ctx context.Context, caller api.Caller) error {
				return c.administer(ctx, func() error { c.endForgotten(&caller, e); return nil })
			}})
		}
	}
	return slices.Concat(flaws, c.strayFlaws(), c.recordFlaws(examined, asked), c.lossFlaws()), examined
}

func (c *Controller) strayFlaws() (flaws []flaw) {
	holders := map[model.ID][]string{}
	for _, host := range slices.Sorted(maps.Keys(c.surveys)) {
		for id := range c.surveys[host].strays {
			holders[id] = append(holders[id], host)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		hosts, size := holders[id], model.Size(0)
		for _, host := range hosts {
			size += new(c.surveys[host].strays[id].Volume).Total()
		}
		claim := c.surveys[hosts[0]].strays[id]
		flaws = append(flaws, flaw{api.Finding{
			Host: strings.Join(hosts, ","), Check: "slices",
			Problem: fmt.Sprintf("%s of %s@%s, which belongs to uid %d, is not on record; it is kept", size, claim.Name, id, claim.Volume.Owner.UID),
			Fix:     "--repair puts it on record; a job's buffer is then held for its owner",
		}, func(ctx context.Context, caller api.Caller) error { return c.recoverStray(ctx, caller, id, hosts) }})
	}
	return flaws
}

// recordFlaws finds the buffers that were made before the hosts were asked, and are not whole.
func (c *Controller) recordFlaws(examined []string, asked time.Time) (flaws []flaw) {
	for _, e := range c.inOrder(func(b *model.Buffer) bool { return b.Volume != nil }) {
		b := e.work
		for _, id := range b.Volume.Drives() {
			if d := c.drives[id]; d != nil && (d.Missing || d.Fault != "") {
				flaws = append(flaws, flaw{Finding: api.Finding{
					Host: d.Host, Check: "drives", Problem: fmt.Sprintf("%s lies on drive %s: %s", b.UniqueName(), id, cmp.Or(d.Fault, "it is missing")),
					Fix: fmt.Sprintf("its stage-out saves what it can; once it is discarded or destroyed, run: dacctl drives remove --force %s", id),
				}})
			}
		}
		if create := b.Steps[model.Create]; !create.Succeeded() || create.Ended.After(asked) || b.Phase == model.Erasing {
			continue
		}
		made := model.Volume{Slices: b.Volume.Slices[:b.Volume.Made]}
		for _, host := range made.Hosts() {
			claims := func(claim model.Claim) bool { return claim.Volume.ID == b.ID }
			if slices.Contains(examined, host) && !slices.ContainsFunc(c.surveys[host].holdings.Claims, claims) {
				flaws = append(flaws, flaw{Finding: api.Finding{
					Host: host, Check: "records", Problem: "it holds nothing of " + b.UniqueName() + ", which may have been released since a backup",
					Fix: "see its dacd's log; if the buffer is gone, end, discard or destroy it, which erases no other's slices",
				}})
			}
		}
	}
	return flaws
}
