package placement

import (
	"cmp"
	"maps"
	"slices"

	"dataaccelerator/internal/model"
)

// A node is the pool, a server, a NUMA zone or a drive. Its children are in
// order of preference.
type node struct {
	free     int
	children []*node
	drive    *candidate
}

// A portion is the cells that one drive gives.
type portion struct {
	candidate
	cells int
}

func branch(children []*node) *node {
	n := &node{children: children}
	for _, child := range children {
		n.free += child.free
	}
	return n
}

func mostFreeFirst(a, b *node) int { return cmp.Compare(b.free, a.free) }

// arrange builds the tree of what the servers' memory lets them give.
func (p Pool) arrange(candidates []candidate, growth bool) *node {
	byServer := map[string][]candidate{}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.Wear, b.Wear), cmp.Compare(a.ID, b.ID)) })
	for _, c := range candidates {
		byServer[c.Host] = append(byServer[c.Host], c)
	}
	names := slices.Sorted(maps.Keys(byServer))
	if len(names) == 0 {
		return &node{}
	}
	lead := ""
	if !growth {
		lead = slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(p.Servers[a].Memory, p.Servers[b].Memory) })
	}
	var first, others []*node
	for _, name := range names {
		if name != lead {
			others = append(others, zones(p.affordable(byServer[name], p.Servers[name].Memory)))
			continue
		}
		first = []*node{zones(p.affordable(byServer[name], p.Servers[name].Memory-p.Cost.VolumeMemory))}
		if first[0].free == 0 {
			return &node{}
		}
	}
	slices.SortStableFunc(others, mostFreeFirst)
	return branch(append(first, others...))
}

// affordable keeps the largest gaps of one server, as many as its memory can serve.
func (p Pool) affordable(drives []candidate, memory model.Size) []candidate {
	if memory < p.Cost.SliceMemory {
		return nil
	}
	if p.Cost.SliceMemory == 0 {
		return drives
	}
	daemons := int(memory / p.Cost.SliceMemory)
	if p.Cost.MaxDaemons > 0 && daemons >= p.Cost.MaxDaemons {
		return drives
	}
	kept := make([]int, len(drives))
	for ; daemons > 0; daemons-- {
		best := -1
		for i, d := range drives {
			if kept[i] < len(d.gaps) && (best < 0 || d.gaps[kept[i]].cells > drives[best].gaps[kept[best]].cells) {
				best = i
			}
		}
		if best < 0 {
			break
		}
		kept[best]++
	}
	var result []candidate
	for i, d := range drives {
		d.gaps = d.gaps[:kept[i]]
		if len(d.gaps) > 0 {
			result = append(result, d)
		}
	}
	return result
}

func zones(drives []candidate) *node {
	byZone := map[int][]*node{}
	for _, d := range drives {
		byZone[d.NUMA] = append(byZone[d.NUMA], &node{free: cells(d.gaps), drive: &d})
	}
	var children []*node
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		slices.SortStableFunc(byZone[zone], mostFreeFirst)
		children = append(children, branch(byZone[zone]))
	}
	slices.SortStableFunc(children, mostFreeFirst)
	return branch(children)
}

// spread gives cells to the children as evenly as their room allows.
func (n *node) spread(want int) []portion {
	if want == 0 {
		return nil
	}
	if n.drive != nil {
		return []portion{{*n.drive, want}}
	}
	given := make([]int, len(n.children))
	for want > 0 {
		round := max(want/len(n.children), 1)
		for i, child := range n.children {
			more := min(round, child.free-given[i], want)
			given[i] += more
			want -= more
		}
	}
	parts := make([][]portion, len(n.children))
	for i, child := range n.children {
		parts[i] = child.spread(given[i])
	}
	return interleave(parts)
}

// takeWhole takes drives in turn from each server and zone until they hold enough.
func (n *node) takeWhole(want int) []portion {
	portions := n.spread(n.free)
	for i, s := range portions {
		want -= s.cells
		if want <= 0 {
			return portions[:i+1]
		}
	}
	return portions
}

// interleave puts neighbouring slices on different servers, so that a file
// striped over a few of them uses several links.
func interleave(parts [][]portion) []portion {
	var all []portion
	for i, more := 0, true; more; i++ {
		more = false
		for _, part := range parts {
			if i < len(part) {
				all = append(all, part[i])
				more = true
			}
		}
	}
	return all
}
