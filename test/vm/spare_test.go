//go:build vm

package vm_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
)

const sparePools = `[[pool]]
name = "stocked"
backend = %[1]q
grain = "512MiB"
spares = 1
[[pool]]
name = "bare"
backend = %[1]q
grain = "512MiB"
spares = 0
`

// BenchmarkHandOver has jobs take turns in a pool with a spare and in one without. Each has a drive in both servers.
func BenchmarkHandOver(b *testing.B) {
	for _, name := range []string{"lustre", "beegfs"} {
		b.Run(name, func(b *testing.B) {
			needBackend(b, name)
			s := newSite(b, 2, fmt.Sprintf(sparePools, name))
			for _, g := range s.servers {
				for i, pool := range []string{"stocked", "bare"} {
					s.server.Run("dacctl drives adopt --pool " + pool + " " + g.Name + " " + g.Run(findDrives+fmt.Sprint("drive ", i)))
				}
			}
			// A pool keeps spares of the sizes that it has been asked for twice.
			s.server.Run(together("dacctl create one 1GiB --pool stocked; dacctl destroy one", "dacctl create two 1GiB --pool stocked; dacctl destroy two"))
			var making, handing []float64
			for round := 0; b.Loop(); round += 2 {
				making = append(making, s.timeSetup(strconv.Itoa(round+1), "bare"))
				handing = append(handing, s.timeSetup(strconv.Itoa(round+2), "stocked"))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(making), "s/making")
			b.ReportMetric(median(handing), "s/handover")
			b.ReportMetric(median(handing)/median(making), "handover/making")
		})
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// timeSetup waits until only the spare is left. It then runs a job, and returns the seconds that its setup took.
// The job stages nothing, so its node is the buffer's first client.
func (s site) timeSetup(token, pool string) float64 {
	call := s.job(token, "#DW jobdw capacity=1GiB access_mode=striped,private pool="+pool)
	s.server.Await(`dacctl ls --all >/tmp/list; grep -E '^spare-.* 1GiB +ready' /tmp/list && ! grep -E 'queued|creating|erasing' /tmp/list`)
	seconds, err := strconv.ParseFloat(s.server.Run("TIMEFORMAT=%R; time >/dev/null "+call("setup")), 64)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Logf("setup in the %s pool took %.2f s", pool, seconds)
	s.equal(s.server.Run("grep -oP 'msg=placed name="+token+"@.* spare=\\K.*' /tmp/dacd.log"), strconv.FormatBool(pool == "stocked"))
	s.server.Run(call("data_in") + call("pre_run"))
	s.equal(s.node.Run(asAlice+fmt.Sprintf(`bash -ec 'cd /mnt/dac/%s_job/global; mkdir made{1..4} /mnt/dac/%[1]s_job_private/made
		for dir in made?; do echo $dir >$dir/name; done; stat -c "%%u:%%g %%a" .; cat made4/name'`, token)), "61001:61001 700\nmade4")
	s.server.Run(call("post_run") + call("data_out") + call("teardown"))
	return seconds
}
