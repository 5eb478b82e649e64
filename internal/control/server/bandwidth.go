package server

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// sharePeriod is how often the bandwidth is shared out again, by what each copy has used.
const sharePeriod = time.Second

// A meter follows one copy's use of its share.
type meter struct {
	entry *entry
	// bytes is what it had moved when it was last read.
	bytes, rate, demand model.Size
}

const unbounded = model.Size(math.MaxInt64)

// trackCopies starts and ends the metering of a buffer's copies, given its mover's earlier tasks.
func (c *Controller) trackCopies(e *entry, before []api.Task) {
	if c.Bandwidth == 0 {
		return
	}
	for _, t := range before {
		if c.copies[t.TaskID] != nil && !e.hasTask(e.saved.Mover, t.TaskID) {
			delete(c.copies, t.TaskID)
			c.copiesChanged.Set()
		}
	}
	for _, t := range e.assigned[e.saved.Mover] {
		if t.Action.Copies() && c.copies[t.TaskID] == nil {
			c.copies[t.TaskID] = &meter{entry: e, demand: unbounded}
			c.copiesChanged.Set()
		}
	}
}

// liftLimits frees a host's copies of a share that an earlier controller gave them.
func (c *Controller) liftLimits(host string, assigned map[model.ID][]api.Task) {
	for _, tasks := range assigned {
		for _, t := range tasks {
			if c.Bandwidth == 0 && t.Action.Copies() {
				c.mail(host, api.TaskMessage{Task: t.TaskID, PeerMessage: model.PeerMessage{Rate: model.PiB}})
			}
		}
	}
}

func (c *Controller) shareBandwidth() {
	for period := time.Tick(sharePeriod); ; {
		measure := false
		select {
		case <-c.life.Done():
			return
		case <-c.copiesChanged:
		case <-period:
			measure = true
		}
		c.mu.Lock()
		jobs := map[*entry][]*meter{}
		for task, m := range c.copies {
			if progress := m.entry.progress[task]; measure && progress != nil {
				m.read(progress.Bytes)
			}
			jobs[m.entry] = append(jobs[m.entry], m)
		}
		divideAmongJobs(c.Bandwidth, slices.Collect(maps.Values(jobs)))
		for task, m := range c.copies {
			c.mail(m.entry.saved.Mover, api.TaskMessage{Task: task, PeerMessage: model.PeerMessage{Rate: m.rate}})
		}
		c.mu.Unlock()
	}
}

// read judges the last period. A copy that left much of its share unused is held up by something else.
func (m *meter) read(bytes model.Size) {
	used := max(bytes-m.bytes, 0)
	m.bytes, m.demand = bytes, unbounded
	if used < m.rate*2/3 {
		m.demand = used + used/3
	}
}

// divideAmongJobs gives a job no more for running more copies at once.
func divideAmongJobs(total model.Size, jobs [][]*meter) {
	sums := make([]*meter, len(jobs))
	for i, copies := range jobs {
		sums[i] = &meter{}
		for _, m := range copies {
			sums[i].demand += min(m.demand, unbounded-sums[i].demand)
		}
	}
	divide(total, slices.Clone(sums))
	for i, copies := range jobs {
		divide(sums[i].rate, copies)
	}
}

// divide is max-min fair: a copy gets what it can use, up to an equal part of
// what the more modest ones leave. Each keeps enough to show that it wants more.
func divide(total model.Size, meters []*meter) {
	slices.SortFunc(meters, func(a, b *meter) int { return cmp.Compare(a.demand, b.demand) })
	left := total
	for i, m := range meters {
		least := total / model.Size(20*len(meters))
		m.rate = max(min(max(m.demand, least), left/model.Size(len(meters)-i)), 1)
		left -= m.rate
	}
	for _, m := range meters {
		m.rate += max(left, 0) / model.Size(len(meters))
	}
}
