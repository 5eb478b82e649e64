package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	centralMegabits = 100
	// bytesPerServer takes a link about 20 s. It is no multiple of any unit in which files are split.
	bytesPerServer = 247_000_003
)

// stagingSuite times Slurm's data_out and data_in calls, with the links to central storage as the limit.
func stagingSuite(ctx context.Context, s settings) ([]result, error) {
	return acrossServers(ctx, s, "--central-rate", centralMegabits, 1, func(l *lab, servers int) (results []result, _ error) {
		total := servers * bytesPerServer
		for _, shape := range []struct {
			name  string
			sizes []int
		}{{"one file", []int{total}}, {"many files", mixedSizes(total)}} {
			out, in := result{Tool: "stage-out, " + shape.name}, result{Tool: "stage-in, " + shape.name}
			for round := range s.labRuns {
				progress("staging, %d servers, %s: round %d of %d", servers, shape.name, round+1, s.labRuns)
				outSeconds, inSeconds := l.roundTrip(servers, shape.sizes)
				if l.err != nil {
					return nil, l.err
				}
				out.Samples = append(out.Samples, megabits(float64(total)/outSeconds))
				in.Samples = append(in.Samples, megabits(float64(total)/inSeconds))
			}
			results = append(results, in, out)
		}
		return results, nil
	})
}

// mixedSizes divides total into files of 64 KiB to 4 MiB.
func mixedSizes(total int) (sizes []int) {
	for random := rand.New(rand.NewPCG(1, 1)); total > 0; total -= sizes[len(sizes)-1] {
		sizes = append(sizes, min(64<<10+random.IntN(4<<20-64<<10), total))
	}
	return sizes
}

// roundTrip has one job stage files out and the next stage them in, and compares the two buffers.
func (l *lab) roundTrip(servers int, sizes []int) (outSeconds, inSeconds float64) {
	const sums = "; find . -type f | sort | xargs cksum | cksum"
	space := fmt.Sprintf("#DW jobdw capacity=%dGiB", 16*servers)
	writer := l.job(space, "#DW stage_out type=directory source=$DW_JOB_STRIPED destination=/central/alice/data")
	writer.do("setup", "data_in", "pre_run")
	want := l.run("alice", "c1", fmt.Sprintf("cd %s; for size in %s; do mkdir -p $((++n %% 10)); head -c $size /dev/urandom >$((n %% 10))/$n; done",
		writer.buffer(), strings.Trim(fmt.Sprint(sizes), "[]"))+sums)
	writer.do("post_run")
	outSeconds = writer.do("data_out")
	writer.do("teardown")

	received := func() (bytes int) {
		for i := range servers {
			count, _ := strconv.Atoi(l.run("root", fmt.Sprint("s", i+1), "cat /sys/class/net/eth1/statistics/rx_bytes")) // a failure is in l.err
			bytes += count
		}
		return bytes
	}
	for i := range servers { // they must not serve it from their own caches
		l.run("alice", fmt.Sprint("s", i+1), "find data -type f -exec dd if={} iflag=nocache count=0 status=none ';'")
	}
	reader := l.job(space, "#DW stage_in type=directory source=/central/alice/data destination=$DW_JOB_STRIPED")
	reader.do("setup")
	before := received()
	inSeconds = reader.do("data_in")
	crossed := received() - before
	reader.do("pre_run")
	got := l.run("alice", "c1", "cd "+reader.buffer()+sums)
	reader.do("post_run", "teardown")
	l.run("alice", "ctl", "find data -type f -exec truncate -s 0 {} +; rm -r data")
	progress("  out %.1f s, in %.1f s; the links carried %.3f times the data in", outSeconds, inSeconds, float64(crossed)/float64(servers*bytesPerServer))
	if l.err == nil && (got != want || crossed < servers*bytesPerServer) {
		l.err = fmt.Errorf("the files came back with checksum %s for %s, and %d bytes crossed the links", got, want, crossed)
	}
	return outSeconds, inSeconds
}
