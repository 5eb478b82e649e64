package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler"
)

// hostFlaws finds the hosts that have not answered since they were asked, and the mounts that others have left.
func hostFlaws(core *state.Core, asked time.Time) (flaws []flaw, examined []string) {
	examined = []string{}
	unclean := core.Unclean()
	for _, h := range core.Hosts() {
		if why := core.Refusal(h.Name); why != nil {
			flaws = append(flaws, flaw{Finding: refusedHost(h.Name, why)})
			continue
		}
		if s := core.Survey(h.Name); s == nil || s.At.Before(asked) {
			flaws = append(flaws, flaw{Finding: model.Finding{
				Host: h.Name, Check: "link", Problem: "its dacd gave no account of what it holds",
				Fix: "start or upgrade it, and read its log",
			}})
			continue
		}
		examined = append(examined, h.Name)
		if jobs := unclean[h.Name]; len(jobs) > 0 {
			flaws = append(flaws, flaw{model.Finding{
				Host: h.Name, Check: "mounts",
				Problem: "it has mounts of the jobs " + strings.Join(jobs, ", ") + ", which are not running on record",
				Fix:     "--repair unmounts them, once their processes have ended",
			}, byRequest(state.Sweep{Host: h.Name})})
		}
	}
	return flaws, examined
}

func refusedHost(host string, why *protocol.Mismatch) model.Finding {
	return model.Finding{Host: host, Check: "link", Problem: why.Problem(), Fix: why.Fix()}
}

// checkName is what findings about a scheduler are filed under.
func checkName(s scheduler.Scheduler) string { return strings.ToLower(s.Traits().Name) }

func unknownQueue(s scheduler.Lister, err error) model.Finding {
	return model.Finding{Check: checkName(s), Problem: "its queue is unknown: " + err.Error(), Fix: s.QueueAdvice()}
}

// forgottenFlaws finds the jobs that their scheduler has left out of its queue, and will never tear down.
func forgottenFlaws(core *state.Core, unlisted []model.ID) (flaws []flaw) {
	for _, b := range core.Buffers() {
		if !slices.Contains(unlisted, b.ID) || !core.AwaitsScheduler(b) {
			continue
		}
		s := core.SchedulerOf(b)
		flaws = append(flaws, flaw{model.Finding{
			Check: checkName(s), Problem: s.Traits().Name + " does not know the job of " + b.UniqueName(),
			Fix: "--repair saves its output, and then releases it",
		}, byRequest(state.EndForgotten{ID: b.ID})})
	}
	return flaws
}

// strayFlaws finds the slices that servers hold and no record covers.
func strayFlaws(core *state.Core) (flaws []flaw) {
	holders := map[model.ID][]string{}
	for _, h := range core.Hosts() {
		if s := core.Survey(h.Name); s != nil {
			for id := range s.Strays {
				holders[id] = append(holders[id], h.Name)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		hosts := holders[id]
		size := model.Size(0)
		for _, host := range hosts {
			size += new(core.Survey(host).Strays[id].Volume).Total()
		}
		claim := core.Survey(hosts[0]).Strays[id]
		flaws = append(flaws, flaw{model.Finding{
			Host: strings.Join(hosts, ","), Check: "slices",
			Problem: fmt.Sprintf("%s of %s@%s, which belongs to uid %d, is not on record; it is kept", size, claim.Name, id, claim.Volume.Owner.UID),
			Fix:     "--repair puts it on record; a job's buffer is then held for its owner",
		}, func(ctx context.Context, a Admin, caller api.Caller) error {
			return a.recoverStray(ctx, caller, id, hosts)
		}})
	}
	return flaws
}

// recordFlaws finds the buffers that were made before the hosts were asked, and are not whole.
func recordFlaws(core *state.Core, examined []string, asked time.Time) (flaws []flaw) {
	drives := map[model.DriveID]model.Drive{}
	for _, d := range core.Drives() {
		drives[d.ID] = d
	}
	for _, b := range core.Buffers() {
		for _, id := range b.Volume.Drives() {
			if d := drives[id]; d.Missing || d.Fault != "" {
				flaws = append(flaws, flaw{Finding: model.Finding{
					Host: d.Host, Check: "drives",
					Problem: fmt.Sprintf("%s lies on drive %s: %s", b.UniqueName(), id, cmp.Or(d.Fault, "it is missing")),
					Fix:     fmt.Sprintf("its stage-out saves what it can; once it is discarded or destroyed, run: dacctl drives remove --force %s", id),
				}})
			}
		}
		create := b.Steps[model.Create]
		if b.Volume == nil || !create.Succeeded() || create.Ended.After(asked) || b.Phase == model.Erasing {
			continue
		}
		made := model.Volume{Slices: b.Volume.Slices[:b.Volume.Made]}
		claims := func(claim model.Claim) bool { return claim.Volume.ID == b.ID }
		for _, host := range made.Hosts() {
			if slices.Contains(examined, host) && !slices.ContainsFunc(core.Survey(host).Claims, claims) {
				flaws = append(flaws, flaw{Finding: model.Finding{
					Host: host, Check: "records",
					Problem: "it holds nothing of " + b.UniqueName() + ", which may have been released since a backup",
					Fix:     "see its dacd's log; if the buffer is gone, end, discard or destroy it, which erases no other's slices",
				}})
			}
		}
	}
	return flaws
}

// lossFlaws finds the buffers whose owners have yet to accept their data.
func lossFlaws(buffers []*model.Buffer) (flaws []flaw) {
	for _, b := range buffers {
		keepsData := b.Persistent && b.Dataset == nil || b.Saves()
		abandoned := b.Phase == model.Failed || b.Phase == model.Erasing
		if b.PossibleLoss != "" && keepsData && !abandoned {
			flaws = append(flaws, flaw{Finding: model.Finding{
				Check: "data", Problem: b.UniqueName() + " may be incomplete: " + b.PossibleLoss,
				Fix: "its owner checks the data, and then runs: dacctl accept " + b.UniqueName(),
			}})
		}
	}
	return flaws
}
