package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const rateUnit = "Mbit/s"

func megabits(bytesPerSecond float64) float64 { return bytesPerSecond * 8 / 1e6 }

// acrossServers measures with 4, 2 and 1 servers whose links on one network are limited, beside iperf3 and the links' sum.
func acrossServers(
	ctx context.Context, s settings, flag string, rate, network int, measure func(l *lab, servers int) ([]result, error),
) ([]result, error) {
	name := "fio"
	if network > 0 {
		name = "staging"
	}
	flags := []string{"--servers", "4", "--compute", "4", "--drives", "1", "--drive-size", "64GiB", flag, fmt.Sprint(rate, "mbit")}
	return inLab(ctx, s, flags, func(l *lab) (all []result, err error) {
		for servers := 4; servers > 0; servers /= 2 {
			workload := fmt.Sprintf("%s-%d", name, servers)
			if !s.wants(workload) {
				continue
			}
			for i := servers + 1; i <= 4; i++ {
				l.run("root", "ctl", fmt.Sprint("dacctl nodes drain s", i))
			}
			results, err := l.besideLinks(workload, servers, rate, network, func() ([]result, error) { return measure(l, servers) })
			if err != nil {
				return all, err
			}
			all = append(results, all...)
		}
		return all, nil
	})
}

// besideLinks judges a job's I/O by its worst sample, and staging, which is on the other network, by its median.
func (l *lab) besideLinks(workload string, servers, rate, network int, measure func() ([]result, error)) ([]result, error) {
	iperf, err := l.iperf(servers, network)
	if err != nil {
		return nil, err
	}
	measured, err := measure()
	if err != nil {
		return nil, err
	}
	links := float64(servers * rate)
	results := append([]result{{Tool: "sum of the links", Samples: []float64{links}}, {Tool: "iperf3", Samples: iperf}}, measured...)
	for i := range summarise(results) {
		r := &results[i]
		r.Workload, r.Unit = workload, rateUnit
		switch {
		case i < 2:
		case network > 0:
			r.atLeast(0.9, r.Ratio, r.Tool+" over the sum of the links")
		default:
			r.atLeast(0.95, slices.Min(r.Samples)/links, "worst "+r.Tool+" over the sum of the links")
		}
	}
	return results, nil
}

// iperf has each server send to a node of its own, all at once, and returns the sum that arrives.
func (l *lab) iperf(servers, network int) ([]float64, error) {
	rates := make([]float64, servers)
	var pairs errgroup.Group
	for i := range servers {
		l.run("root", fmt.Sprint("c", i+1), "iperf3 --server --one-off --daemon; until ss -Hltn | grep -q :5201; do sleep 0.01; done")
	}
	for i := range servers {
		pairs.Go(func() error {
			output, err := l.command("root", fmt.Sprint("s", i+1), fmt.Sprintf("iperf3 --json --omit 1 --time 3 --client 10.%d.2.%d", network, i+1)).Output()
			var report struct {
				End struct {
					Received struct {
						Rate float64 `json:"bits_per_second"`
					} `json:"sum_received"`
				}
			}
			if err := cmp.Or(err, json.Unmarshal(output, &report)); err != nil {
				return fmt.Errorf("iperf3: %w: %s; is Debian's package installed?", err, strings.TrimSpace(string(output)))
			}
			rates[i] = report.End.Received.Rate / 1e6
			return nil
		})
	}
	err, sum := pairs.Wait(), 0.0
	for _, rate := range rates {
		sum += rate
	}
	return []float64{sum}, err
}
