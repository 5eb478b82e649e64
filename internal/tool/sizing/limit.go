// Package sizing works out how large a job's buffer, and a site's hardware, must be.
package sizing

import (
	"cmp"
	"math"
	"slices"

	"dataaccelerator/internal/model"
)

// Hardware describes servers that are all alike. Rates are in bytes a second, and a zero one sets no bound.
type Hardware struct {
	Servers int
	// Drives, PCIe and Ports are each server's.
	Drives, Ports             int
	DriveRate, PCIe, PortRate model.Size
	// AllPorts, if set, replaces Ports for servers that differ.
	AllPorts   int
	Clients    int
	ClientRate model.Size
	DriveSize  model.Size
}

// A Bound is what one kind of part allows.
type Bound struct {
	Part string  `json:"part"`
	Rate float64 `json:"bytes_per_second"`
}

// A Limit is the least of the bounds.
type Limit struct {
	Servers  int      `json:"servers"`
	Rate     float64  `json:"limit_bytes_per_second"`
	BoundBy  []string `json:"bound_by"`
	Bounds   []Bound  `json:"bounds"`
	Capacity float64  `json:"capacity_bytes,omitempty"`
}

// Clients names the one bound that more servers do not raise.
const Clients = "clients"

// Limit has a zero Rate if no part has one.
func (h Hardware) Limit() Limit {
	ports := cmp.Or(h.AllPorts, h.Servers*h.Ports)
	times := func(count int, each model.Size) float64 { return float64(count) * float64(each) }
	l := Limit{Servers: h.Servers, BoundBy: []string{}, Capacity: times(h.Servers*h.Drives, h.DriveSize)}
	l.Bounds = slices.DeleteFunc([]Bound{
		{"drives", times(h.Servers*h.Drives, h.DriveRate)}, {"PCIe", times(h.Servers, h.PCIe)},
		{"server ports", times(ports, h.PortRate)}, {Clients, times(h.Clients, h.ClientRate)},
	}, func(b Bound) bool { return b.Rate == 0 })
	for _, b := range l.Bounds {
		if l.Rate == 0 || b.Rate < l.Rate {
			l.Rate, l.BoundBy = b.Rate, nil
		}
		if b.Rate == l.Rate {
			l.BoundBy = append(l.BoundBy, b.Part)
		}
	}
	return l
}

// ServersFor returns the fewest servers that give a bandwidth and a capacity, if each reaches the
// fraction efficiency of its limit. One server must offer some of what is wanted.
func (h Hardware) ServersFor(bandwidth, capacity model.Size, efficiency float64) int {
	h.Servers, h.AllPorts, h.Clients = 1, 0, 0
	one := h.Limit()
	count := 1.0
	if bandwidth > 0 {
		count = math.Ceil(float64(bandwidth) / (one.Rate * efficiency))
	}
	if capacity > 0 {
		count = max(count, math.Ceil(float64(capacity)/one.Capacity))
	}
	return int(count)
}
