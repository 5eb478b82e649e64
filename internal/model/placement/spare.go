package placement

import (
	"slices"

	"dataaccelerator/internal/model"
)

// A quality is all that a buffer's owner could notice of where its slices lie.
type quality struct {
	drives, servers, near, worn int
	meta                        model.Size
}

// quality also returns the most that lies on one server.
func (p Pool) quality(all []model.Slice, r Request) (q quality, busiest model.Size) {
	onServer, onDrive := map[string]model.Size{}, map[model.DriveID]bool{}
	for _, s := range all {
		onServer[s.Host] += s.Size
		onDrive[s.Drive] = true
		busiest = max(busiest, onServer[s.Host])
		q.meta += s.Meta
	}
	for host := range onServer {
		if r.Switch != "" && p.Servers[host].Switch == r.Switch {
			q.near++
		}
	}
	for _, d := range p.Drives {
		if onDrive[d.ID] && d.Wear >= WornPercent {
			q.worn++
		}
	}
	q.drives, q.servers = len(onDrive), len(onServer)
	return q, busiest
}

// AsGood reports whether some slices serve a request as well as the best that it could have.
func (p Pool) AsGood(some, best []model.Slice, r Request) bool {
	got, busiest := p.quality(some, r)
	wanted, limit := p.quality(best, r)
	return model.Usable(some) == model.Usable(best) && got == wanted && busiest <= limit
}

// Fit returns a spare's slices as they would have to be in order to stand for the best ones, or nil if they cannot.
// Each keeps its start, and may become longer. Taken must not hold the spare's own.
func (p Pool) Fit(spare, best []model.Slice, r Request) []model.Slice {
	if p.AsGood(spare, best, r) {
		return slices.Clone(spare)
	}
	sizes := map[model.DriveID]model.Size{}
	for _, s := range best {
		sizes[s.Drive] += s.Size
	}
	stretched := slices.Clone(spare)
	for i, was := range spare {
		s := &stretched[i]
		s.Size = sizes[s.Drive]
		s.Length = s.Size / p.Grain * Cell(p.Grain, p.Cost)
		at := slices.IndexFunc(p.Drives, func(d model.Drive) bool { return d.ID == s.Drive })
		inRange := was.Size <= s.Size && s.Size <= was.Size*model.Size(p.Cost.MaxStretch)
		if at < 0 || !inRange || s.Offset+s.Length > p.Drives[at].Start+p.Drives[at].Length || slices.ContainsFunc(p.Taken[s.Drive], s.Collides) {
			return nil
		}
	}
	if !p.AsGood(stretched, best, r) {
		return nil
	}
	return stretched
}

// Wide returns the least capacity that Place spreads over all the drives, if they have room.
func (p Pool) Wide() model.Size {
	inZone, zones := map[serverZone]int{}, map[string]int{}
	mostDrives, mostZones := 0, 0
	for _, d := range p.Drives {
		zone := serverZone{d.Host, d.NUMA}
		inZone[zone]++
		if inZone[zone] == 1 {
			zones[d.Host]++
		}
		mostDrives, mostZones = max(mostDrives, inZone[zone]), max(mostZones, zones[d.Host])
	}
	return model.Size(len(zones)*mostZones*mostDrives) * p.Grain
}

type serverZone struct {
	host string
	zone int
}

// offsetIn returns where some cells go in a gap. Behind a spare they leave it the most room to stretch,
// or half of that if they are a spare's too.
func (p Pool) offsetIn(g gap, cells int, r Request) model.Size {
	if !g.behindSpare {
		return g.offset
	}
	left := g.cells - cells
	if r.Stretches {
		left /= 2
	}
	return g.offset + model.Size(left)*Cell(p.Grain, p.Cost)
}
