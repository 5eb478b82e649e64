package bench

import (
	"cmp"
	"fmt"
	"slices"
)

const loadSteps = 10

// latency finds the most mixed load that the storage takes, and then asks for it in ten equal steps.
func (t trial) latency() (steps []Result, _ error) {
	if err := t.layOut(); err != nil {
		return nil, err
	}
	mixed := append(t.timed(), "--rw=randrw", "--rwmixread=50", "--bssplit=4k/60:16k/25:64k/15")
	peak, err := t.fio("peak", t.perProcess(mixed...))
	if err != nil {
		return nil, err
	}
	for step := 1; step <= loadSteps; step++ {
		// The rate is for each process, and for reads and writes each.
		// It is in bytes, since fio would count operations as the smallest size.
		rate := max(peak.bytes/peak.seconds*float64(step)/loadSteps/float64(t.processes)/2, 16<<10)
		total, err := t.fio(fmt.Sprint("step", step), t.perProcess(append(mixed, fmt.Sprintf("--rate=%.0f", rate))...))
		if err != nil {
			return nil, err
		}
		steps = append(steps, Result{
			Operation: fmt.Sprint("step ", step), Load: total.operations / total.seconds,
			Value: 1000 * total.waited / total.operations, Unit: millis,
		})
	}
	return append(steps, Result{Operation: "overall response time", Value: overallResponseTime(steps), Unit: millis}), nil
}

// overallResponseTime is the area under the curve of latency against load, over the range of load.
func overallResponseTime(steps []Result) float64 {
	steps = slices.SortedFunc(slices.Values(steps), func(a, b Result) int { return cmp.Compare(a.Load, b.Load) })
	area, span := 0.0, steps[len(steps)-1].Load-steps[0].Load
	if span == 0 {
		return steps[0].Value
	}
	for i, next := range steps[1:] {
		area += (next.Load - steps[i].Load) * (next.Value + steps[i].Value) / 2
	}
	return area / span
}
