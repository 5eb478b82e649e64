//go:build vm

package vm_test

import (
	"fmt"
	"testing"
	"time"

	"dataaccelerator/test/guest"
)

// TestWholeJobs runs two jobs at once on two servers. One of them grows, and outlives a power cut of the first server.
func TestWholeJobs(t *testing.T) {
	for _, name := range []string{"lustre", "beegfs"} {
		t.Run(name, func(t *testing.T) {
			needBackend(t, name)
			twoJobs(newSite(t, 2, fmt.Sprintf("[[pool]]\nname = 'flash'\nbackend = %q\ngrain = '512MiB'\nspares = 0\n", name)), name)
		})
	}
}

// timed runs a script on the controller, and logs how long it took.
func (s site) timed(what, script string) {
	s.t.Helper()
	began := time.Now()
	s.server.Run(script)
	s.t.Logf("%s took %s", what, time.Since(began).Round(time.Second))
}

func together(scripts ...string) (all string) {
	for i, script := range scripts {
		all += fmt.Sprintf("(%s) & job%d=$!\n", script, i)
	}
	for i := range scripts {
		all += fmt.Sprintf("wait $job%d\n", i)
	}
	return all
}

func twoJobs(s site, backend string) {
	s.makeInput()
	for _, g := range s.servers {
		s.server.Run("dacctl drives adopt " + g.Name + " " + g.Run(findDrives+"echo $(drive 0) $(drive 1)"))
	}
	job := func(token, keys string) func(string) string {
		return s.job(token, "#DW jobdw access_mode=striped,private "+keys, dataSetLine,
			"#DW stage_in type=directory source=/central/alice/in destination=$DW_JOB_STRIPED/data",
			"#DW stage_out type=directory source=$DW_JOB_STRIPED/data destination=/central/alice/out"+token)
	}
	one, two := job("1", "capacity=2GiB"), job("2", "capacity=512MiB inodes=200k")
	s.timed("setup and stage-in of both", together(one("setup")+one("data_in"), two("setup")+two("data_in")))
	s.timed("pre_run of both", together(one("pre_run"), two("pre_run")))
	s.t.Log(s.server.Run("dacctl plan 1; dacctl ls"))
	s.equal(s.server.Run("dacctl doctor --json 2>/dev/null | tr -d ' \\n' | grep -oE '\"check\":\"[a-z]+' | grep -v slurm || true"), "")
	if backend == "lustre" {
		s.node.Run("test $(stat -f -c %d /mnt/dac/2_job) -ge 200000")
	} else { // a daemon for each zone
		s.equal(s.server.Run(`for pid in $(pgrep -f 'beegfs-storage.*'$(dacctl show 1 --json | grep -oP '"1@\K\w+')/); do
			awk '/Cpus_allowed_list/ {print $2}' /proc/$pid/status; done | grep -v - | sort`), "0\n1")
	}

	// Four writers take turns in one file.
	for _, token := range []string{"1", "2"} {
		s.checkDataSet(token)
		s.node.Run(asAlice + fmt.Sprintf(`bash -ec 'cd /mnt/dac/%s_job/global/data; diff -r --no-dereference . /central/alice/in
			touch shared; mkdir -p /mnt/dac/%[1]s_job_private/{1..4}/{1..4}; echo %[1]s >token
			for rank in 0 1 2 3; do for at in $(seq $rank 4 11); do
				dd if=deep/large of=shared bs=256K skip=$at seek=$at count=1 conv=notrunc,fsync status=none; done & done; wait
			sync token'`, token))
	}
	s.timed("growth", "dacctl grow 1 +1GiB")
	s.node.Await("test $(($(stat -f -c '%b * %S' /mnt/dac/1_job))) -ge $((3 << 30))")
	s.timed("the end of the second job", two("post_run")+two("data_out")+two("teardown"))

	s.server.PowerOff()
	guest.Boot(s.server)
	began := time.Now()
	s.start(s.server, "")
	s.node.Await(asAlice + `timeout 200 bash -ec 'cd /mnt/dac/1_job/global/data; dd if=shared iflag=direct bs=1M status=none | cmp - deep/large; echo after >later; sync later'`)
	s.t.Logf("the job could work again %s after the boot", time.Since(began).Round(time.Second))
	s.checkDataSet("1")
	end := one("teardown") + "dacctl accept 1" // the power cut has marked it
	s.timed("the end of the first job", one("post_run")+end)

	s.equal(s.node.Run(`cd /export/central/alice; for out in out1 out2; do
		diff -r --no-dereference -x shared -x token -x later in $out; cmp in/deep/large $out/shared; stat -c %h $out/hard; cat $out/token; done; cat out1/later`),
		"2\n1\n2\n2\nafter")
	s.dropDataSets()
	s.server.Await("test $(dacctl ls --all | grep -v ^dataset- | grep -c released) = 2")
	if backend == "lustre" {
		s.equal(s.server.Run("lctl get_param -n mgs.MGS.filesystems 2>/dev/null | grep -v params || true"), "")
	}
	for _, g := range append(s.servers, s.node) {
		g.Await(fmt.Sprintf("! { %s; ls -A /mnt/dac 2>/dev/null; } | grep .", subjects[backend].Leftovers))
	}
	partitions := s.server.Run("ls /sys/block/nvme*/ | grep -c n1p || true") + s.servers[1].Run("ls /sys/block/nvme*/ | grep -c n1p || true")
	s.equal(partitions, map[string]string{"lustre": "10", "beegfs": "00"}[backend]) // the MGS stays
}
