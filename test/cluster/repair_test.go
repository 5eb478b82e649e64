package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestRepair(t *testing.T) {
	c := newCluster(t, "--compute", "1", "--drive-size", "8GiB", "--config", configFile(t, "[controller]\nqueue_period = '1s'\nlinger_limit = '20s'\n"))
	c.alone("Slurm forgets a job", slurmForgets)
	c.alone("a backup predates live buffers", aBackupIsRestored)
	c.alone("a server lacks central storage", centralIsNotMounted)
	c.alone("a server loses its power", aServerLosesPower)
	c.wantNothingLeft("s1", "s2", "c1")
	c.alone("a drive fails in set-up", aDriveFailsInSetup)
	c.alone("a drive dies under a buffer", aDriveDies)
	c.wantNothingLeft("c1")
}

func slurmForgets(c cluster) {
	id := c.submit("alice", "forgotten", smallest+"\n#DW stage_out type=directory source=$DW_JOB_STRIPED destination=/central/alice/forgotten\n"+
		"echo result >$DW_JOB_STRIPED/result; touch forgotten.ran; until [ -e forgotten.go ]; do sleep 0.2; done\n")
	c.Await("alice", "ctl", "test -e forgotten.ran")
	c.Await("root", "ctl", `dacctl backup - | grep -q '"listed_by"'`)
	c.StopDaemon("ctl", "slurmctld", "KILL")
	c.Run("alice", "ctl", "touch forgotten.go")
	c.refused("root", "ctl", "dacctl fsck", "its queue is unknown")
	c.equal(string(c.show(id).Phase), "running")
	c.Run("root", "ctl", "rm -r /var/spool/slurmctld/{job_state*,hash.*}")
	c.StartDaemon("ctl", "slurmctld")
	c.Await("alice", "ctl", "dacctl show "+id+" | grep released")
	c.equal(c.Run("alice", "ctl", "cat forgotten/result"), "result")

	// This is the setup of a job that Slurm forgot before squeue could list it. The teardown may overtake it.
	c.Run("root", "ctl", `curl --silent --unix-socket /var/lib/dac/dacd.sock http://dacd`+api.ServicePath+`Setup --json @- <<END
{"token": "800000", "uid": $(id -u alice), "gid": $(id -g alice), "slurm": {"cluster": "lab"}, "script": "$(echo '`+smallest+`' | base64 -w0)"}
END`)
	c.Await("alice", "ctl", "dacctl show 800000 | grep -x 'Phase: *released'")
}

func aBackupIsRestored(c cluster) {
	c.Run("alice", "ctl", "head -c 2M /dev/urandom >data; dacctl create gone 512MiB; dacctl create grown 512MiB")
	early, running := c.job("alice", "c1", smallest, stageOut+"early"), c.job("alice", "c1", smallest)
	early.do("setup", "data_in")
	running.begin()
	c.Run("root", "ctl", "dacctl backup /root/backup; test $(stat -c %a /root/backup) = 600")
	c.Run("alice", "ctl", "dacctl destroy gone; dacctl create later 1GiB; dacctl stage in --buffer later data data; dacctl stage wait --buffer later")
	c.Run("alice", "ctl", "dacctl grow grown 1GiB")
	early.do("pre_run")
	writer := rig.Start(c.t, c.Shell("alice", "c1", "exec env SLURM_JOB_ID="+early.token+" bash -ec '"+early.script("echo started; until [ -e early.go ]; do sleep 0.2; done; cp data $B/late")+"'"))
	writer.AwaitOutput("started")
	j := c.job("alice", "c1", smallest)
	j.begin()
	j.on("c1", "cp data $B/result")
	c.refused("root", "ctl", "dacd restore /root/backup --force", "another dacd")
	c.StopDaemon("ctl", "dacd", "TERM")
	c.refused("root", "ctl", "dacd restore /root/backup", "--force")
	c.Run("root", "ctl", "dacd restore /root/backup --force")
	c.StartDaemon("ctl", "dacd")
	c.leader()

	c.refused("alice", "ctl", "dacctl retry "+early.token, "still running on c1")
	c.Run("alice", "ctl", "touch early.go")
	writer.Expect(0)
	c.Run("alice", "ctl", "dacctl retry "+early.token+"; cmp data early/late")
	running.do("teardown")
	c.Run("alice", "ctl", "dacctl show "+running.token+" | grep 'from a backup'; dacctl discard "+running.token)
	c.refused("alice", "ctl", "dacctl grow grown 2GiB", "not on record")
	for _, finding := range []string{"of later@", "of grown@", "of " + j.token + "@", "holds nothing of gone@"} {
		c.refused("root", "ctl", "dacctl fsck", finding)
	}
	// Neither the release of a buffer whose slices have passed on, nor a new one on every drive, touches them.
	c.Run("alice", "ctl", "dacctl destroy gone; dacctl create wide 2GiB; dacctl destroy wide")
	c.Run("root", "ctl", "dacctl fsck --repair || true; dacctl fsck")
	c.equal(c.show("grown").Capacity.String(), "1GiB")
	c.Run("alice", "ctl", "dacctl destroy grown")
	c.Run("alice", "ctl", "dacctl rescue "+j.token+" rescued; cmp data rescued/result")
	c.Run("alice", "ctl", "dacctl stage out --buffer later data data.back; dacctl stage wait --buffer later; cmp data data.back; dacctl destroy later")
	c.equal(c.Run("root", "ctl", "dacctl audit later | awk 'NR > 1 {printf \"%s \", $0}' | grep -Eo 'recover|destroy' | xargs"), "recover destroy")
}

func centralIsNotMounted(c cluster) {
	c.Run("root", "ctl", "dacctl nodes drain s1")
	j := c.job("alice", "c1", smallest, stageOut+"unmounted")
	j.begin()
	c.Run("root", "ctl", "dacctl nodes undrain s1")
	j.on("c1", "echo result >$B/result")
	c.Run("root", "s2", "mkdir /root/central; mount --move /central /root/central; install -d -o alice /central/alice")
	c.refused("slurm", "ctl", j.command("data_out"), "on s2: ")
	j.do("teardown")
	c.refused("alice", "ctl", "dacctl retry "+j.token, "not mounted")
	c.Run("root", "s2", "rmdir /central/alice; mount --move /root/central /central")
	c.equal(c.Run("alice", "ctl", "dacctl retry "+j.token+" >/dev/null 2>&1; cat unmounted/result"), "result")
}

func aDriveFailsInSetup(c cluster) {
	whole, device := c.total("default"), c.Run("root", "s1", "realpath /run/drives/drive1")
	c.Run("root", "s1", "blockdev --setro "+device)
	defer c.Run("root", "s1", "blockdev --setrw "+device) // the flag would outlast the lab
	j := c.job("alice", "c1", "#DW jobdw capacity=2GiB")
	j.begin()
	j.on("c1", "cp data $B")
	j.end()
	c.Run("root", "ctl", "dacctl drives | grep -E '"+device+" .*quarantined'; dacctl audit | grep quarantine")
	c.wantNothingLeft("s2")
	c.wantTotal("default", whole/4*3)
}

func aDriveDies(c cluster) {
	const files = 40
	j := c.job("alice", "c1", "#DW jobdw capacity=1536MiB", stageOut+"remains")
	j.begin()
	j.on("c1", fmt.Sprintf("for i in $(seq %d); do cp data $B/file$i; done", files))
	var plan api.PlanResponse
	if err := json.Unmarshal([]byte(c.Run("root", "ctl", "dacctl plan --json "+j.token)), &plan); err != nil {
		c.t.Fatal(err)
	}
	victim := plan.Slices[1] // the first one has the names
	device := strings.Fields(c.Run("root", "ctl", "dacctl drives | grep "+string(victim.Drive)+" | grep -o '/dev/[^ ]*'"))[0]
	image := filepath.Base(c.Run("root", victim.Host, "for d in /run/drives/*; do [ $(realpath $d) != "+device+" ] || echo $d; done"))
	c.Run("root", victim.Host, "sync -f /var/lib/dac/moosefs/volumes/*/slice-*; find /var/lib/dac/moosefs/volumes -name 'chunk_*' -exec dd if={} iflag=nocache count=0 status=none ';'")
	if err := os.Truncate(filepath.Join(c.Dir, "hosts", victim.Host, "drives", image), 0); err != nil {
		c.t.Fatal(err)
	}
	c.Run("root", victim.Host, "losetup --set-capacity "+device)
	c.refused("root", "ctl", "dacctl fsck", "lies on drive "+string(victim.Drive))

	j.do("teardown")
	s := c.show(j.token)
	lost := s.Steps[model.StageOut].Transfer.Failures
	saved := strings.Fields(c.Run("alice", "ctl", "cd remains; for f in *; do cmp $f ../data; echo $f; done"))
	if s.Phase != model.Held || len(lost) == 0 || len(saved)+len(lost) != files {
		c.t.Errorf("it is %s, with %d files saved, and these listed: %v", s.Phase, len(saved), lost)
	}
	c.Run("alice", "ctl", "timeout 5 dacctl discard "+j.token+" || true")
	c.Run("root", "ctl", "dacctl drives remove --force "+string(victim.Drive))
}
