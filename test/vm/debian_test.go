//go:build vm

package vm_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"dataaccelerator/internal/api"
)

const debianPools = `[[pool]]
name = "shared"
backend = "directory"
path = "/shared/pool"
capacity = "2GiB"
[[pool]]
name = "flash"
backend = "moosefs"
grain = "512MiB"
spares = 0
`

func TestWithDebiansPackages(t *testing.T) {
	s := newSite(t, 1, debianPools)
	if output, err := s.server.Try("ls /central/alice"); err == nil || !strings.Contains(output, "Permission denied") {
		t.Fatalf("root is not squashed: %s", output)
	}
	s.makeInput()

	t.Run("a directory pool on NFS", func(t *testing.T) { s.in(t).wholeJob("1", "shared", func() {}) })
	t.Run("central storage is not mounted", func(t *testing.T) { s.in(t).centralIsAway() })
	t.Run("NVMe drives in two zones", func(t *testing.T) { s.in(t).nvme() })
}

func (s site) makeInput() {
	s.node.Run(asAlice + `bash -ec 'cd /central/alice; mkdir -p in/deep; head -c 3M /dev/urandom >in/deep/large
		for i in $(seq 20); do echo $i >in/$i; done; ln in/1 in/hard; ln -s nowhere in/soft; chmod 640 in/2'`)
}

const dataSetLine = "#DW stage_in type=dataset source=/central/alice/in destination=$DW_JOB_STRIPED/set"

// checkDataSet requires that the kernel serves a job's data set, which in Debian's takes a loop device.
func (s site) checkDataSet(token string) {
	s.t.Helper()
	set := "/mnt/dac/" + token + "_job/global/set"
	s.node.Run(asAlice + "diff -r --no-dereference " + set + "/ /central/alice/in")
	s.equal(s.node.Run("findmnt -no FSTYPE,SOURCE -T "+set+"/ | tr -d 0-9 | xargs"), "erofs /dev/loop")
}

func (s site) dropDataSets() {
	s.server.Run("for set in $(dacctl dataset ls | grep -o '^dataset-[0-9]*'); do dacctl dataset drop $set; done")
	s.server.Await("! dacctl ls --all | grep '^dataset-' | grep -v released")
	s.node.Await(`test -z "$(losetup)"`)
}

// wholeJob stages from and to the squashed export.
func (s site) wholeJob(token, pool string, whileRunning func()) {
	call := s.job(token, "#DW jobdw capacity=1GiB access_mode=striped,private pool="+pool, dataSetLine,
		"#DW stage_in type=directory source=/central/alice/in destination=$DW_JOB_STRIPED/data",
		"#DW stage_out type=directory source=$DW_JOB_STRIPED/data destination=/central/alice/out"+token)
	s.server.Run(call("setup") + call("data_in") + call("pre_run"))
	s.node.Run(asAlice + fmt.Sprintf(`bash -ec 'cd /mnt/dac/%s_job/global/data; diff -r --no-dereference . /central/alice/in
		cksum <deep/large >result; touch /mnt/dac/%[1]s_job_private/mine'`, token))
	s.checkDataSet(token)
	whileRunning()
	s.server.Run(call("post_run") + call("data_out") + call("teardown"))
	s.dropDataSets()

	// The export itself shows what has really arrived.
	s.equal(s.node.Run(fmt.Sprintf(`cd /export/central/alice; diff -r --no-dereference -x result in out%s
		cksum <in/deep/large | cmp - out%[1]s/result; cd out%[1]s; stat -c '%%u %%a %%h' 2 hard result`, token)),
		"61001 640 1\n61001 644 2\n61001 644 1")
	s.equal(s.node.Run("ls -A /mnt/dac; ls -A /export/shared/pool"), "")
}

func (s site) centralIsAway() {
	call := s.job("2", "#DW jobdw capacity=1MiB pool=shared",
		"#DW stage_out type=file source=$DW_JOB_STRIPED/result destination=/central/alice/late")
	s.server.Run(call("setup") + call("data_in") + call("pre_run"))
	s.node.Run(asAlice + "bash -ec 'echo kept >/mnt/dac/2_job/global/result'")
	s.server.Run("umount /central; chmod 777 /central\n" + call("post_run"))
	if output, err := s.server.Try(call("data_out")); err == nil || !strings.Contains(output, "on s1") || !strings.Contains(output, "not mounted") {
		s.t.Errorf("the stage-out gave %v: %s", err, output)
	}
	s.equal(s.server.Run(call("teardown")+"ls -A /central"), "")
	s.server.Run("mount -t nfs4 " + s.node.Address + ":/central /central; dacctl retry 2")
	s.equal(s.node.Run("cat /export/central/alice/late"), "kept")
}

func (s site) nvme() {
	s.server.Run(findDrives + "dacctl drives adopt s1 $(drive 0) $(drive 1) --pool flash")
	var list api.DrivesResponse
	if err := json.Unmarshal([]byte(s.server.Run("dacctl drives --json")), &list); err != nil || len(list.Drives) != 3 {
		s.t.Fatalf("%+v, %v", list, err)
	}
	for _, d := range list.Drives {
		if d.Pool != "" {
			s.equal(d.Serial, fmt.Sprint("s1-", d.NUMA))
		}
	}
	s.wholeJob("3", "flash", func() {
		s.equal(s.server.Run(`for pid in $(pgrep '^mfschunk'); do awk '/Cpus_allowed_list/ {print $2}' /proc/$pid/status; done | sort -u`), "0\n1")
	})
	s.equal(s.server.Run("ls -d /sys/block/nvme*/nvme*p* 2>/dev/null || true"), "")
}
