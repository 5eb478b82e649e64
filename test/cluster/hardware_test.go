package cluster_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestOneServerOfTwentyFourLargeDrives(t *testing.T) {
	c := newCluster(t, "--servers", "1", "--drives", "24", "--drive-size", "1490GiB", "--compute", "1")
	id := c.Run("alice", "ctl", `sbatch --parsable --output wide.out --bb "capacity=33600GiB access_mode=striped type=scratch" \
		--wrap 'df --output=size --block-size=1G $DW_JOB_STRIPED | tail -n 1'`)
	c.finish("alice", "wide", id)
	if size, _ := strconv.Atoi(c.Run("alice", "ctl", "cat wide.out")); size < 33600*99/100 || size > 33600*101/100 {
		t.Errorf("df shows %d GiB", size)
	}
	c.wantNothingLeft("s1", "c1")
}

func TestHardware(t *testing.T) {
	c := newClusterAlone(t, "--drive-size", "4GiB", "--spare-drives", "1", "--compute", "1", "--config",
		configFile(t, "[controller]\nabsence_limit = '8s'\nlinger_limit = '20s'\n[[pool]]\nname = 'second'\nbackend = 'moosefs'\ngrain = '1GiB'\n"))
	c.alone("adopting", adopting)
	c.alone("draining and removing", draining)
	c.alone("whole drives", wholeDrives)
	c.alone("erasing and closed ports", erasing)
	c.alone("the servers reboot", serversReboot)
	c.alone("a power cut loses small files", smallFilesAreLost)
	c.alone("a slice cannot be flushed", aFlushFails)
	c.alone("a compute node crashes", aNodeCrashes)
	c.wantNothingLeft("s1", "s2", "c1")
	c.alone("a growth fails half-way, and a server dies", aGrowthFails)
	c.wantNothingLeft("s1")
}

func configFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "dacd.toml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func (c cluster) total(pool string) model.Size {
	c.t.Helper()
	var view api.View
	if err := json.Unmarshal([]byte(c.Run("root", "ctl", "dacctl pools --json")), &view); err != nil {
		c.t.Fatal(err)
	}
	return view.Pools[slices.IndexFunc(view.Pools, func(p model.Pool) bool { return p.Name == pool })].Total
}

func (c cluster) wantTotal(pool string, want model.Size) {
	c.t.Helper()
	if got := c.total(pool); got != want {
		c.t.Fatalf("pool %s holds %s, want %s", pool, got, want)
	}
}

func adopting(c cluster) {
	whole := c.total("default")
	spare := c.Run("root", "s1", "realpath /run/drives/spare1")
	adopt := "dacctl drives adopt s1 " + spare + " --pool second"
	c.Run("root", "s1", "mkfs.xfs -q "+spare+"; mkdir /tmp/spare; mount "+spare+" /tmp/spare; echo precious >/tmp/spare/file")
	c.refused("root", "ctl", adopt+" --force", "mounted")
	c.equal(c.Run("root", "s1", "cat /tmp/spare/file; umount /tmp/spare"), "precious")
	c.refused("root", "ctl", adopt, "signature (xfs)")
	c.refused("alice", "ctl", adopt+" --force", "needs root")
	c.refused("root", "s1", adopt+" --force", "admin role")
	c.wantTotal("second", 0)

	c.Run("root", "ctl", adopt+" --force; "+adopt)
	c.Run("root", "ctl", "dacctl drives adopt s1 /run/drives/spare1 --pool second") // a link to the same device
	c.wantTotal("second", 2*model.GiB)
	c.wantTotal("default", whole)
	c.refused("root", "ctl", "dacctl drives adopt s1 "+spare, "is in pool second")

	c.Run("alice", "ctl", "dacctl create there 1GiB --pool second")
	c.refused("root", "ctl", "dacctl drives remove s1:"+spare, "there")
	c.Run("alice", "ctl", "dacctl destroy there")
	c.Run("root", "ctl", "dacctl drives remove s1:"+spare)
	c.wantTotal("second", 0)
	c.Run("root", "ctl", adopt)
}

func draining(c cluster) {
	whole := c.total("default")
	drive := "s1:" + c.Run("root", "s1", "realpath /run/drives/drive1")
	c.Run("root", "ctl", "dacctl drives drain "+drive+"; dacctl nodes drain s2")
	c.wantTotal("default", whole/4)
	c.Run("alice", "ctl", "dacctl create narrow 1GiB")
	if s := c.show("narrow"); len(s.Drives) != 1 || s.Servers[0] != "s1" {
		c.t.Errorf("it lies on %v of %v", s.Drives, s.Servers)
	}
	c.refused("root", "ctl", "dacctl nodes remove s1", "narrow")
	c.Run("alice", "ctl", "dacctl destroy narrow")
	c.Run("root", "ctl", "dacctl drives undrain "+drive+"; dacctl nodes undrain s2")
	c.wantTotal("default", whole)
}

func wholeDrives(c cluster) {
	alone, other := c.job("alice", "c1", smallest+" optimization_strategy=interference"), c.job("bob", "c1", "#DW jobdw capacity=2GiB")
	alone.do("setup")
	other.do("setup")
	s := c.show(alone.token)
	if s.Capacity != c.total("default")/4 || slices.Contains(c.show(other.token).Drives, s.Drives[0]) || len(s.UnusedHints) > 0 {
		c.t.Errorf("it has %s on %v, with the unused hints %v", s.Capacity, s.Drives, s.UnusedHints)
	}
	alone.do("teardown")
	other.do("teardown")
}

func erasing(c cluster) {
	j := c.job("alice", "c1", smallest)
	j.begin()
	j.on("c1", "yes a-result-worth-stealing | head -c 1M >$B/file; sync $B/file")
	server := c.show(j.token).Servers[0]
	ports := c.Run("root", server, "ss -Hltn 'sport >= :61000' | awk '$4 !~ /^127/ {print $4}' | tr : /")
	c.WriteFile("root", "c1", "/tmp/ports", ports+"\n")
	c.WriteFile("root", "ctl", "/tmp/ports", ports+"\n")
	const reachable = `while read -r port; do if timeout 5 bash -c "exec 3<>/dev/tcp/$port" 2>/dev/null; then echo yes; fi; done </tmp/ports | sort -u`
	c.equal(c.Run("root", "c1", reachable), "yes")
	c.equal(c.Run("alice", "c1", reachable), "")
	c.equal(c.Run("root", "ctl", reachable), "")
	for _, host := range []string{server, "c1"} {
		c.Run("root", host, "nft flush ruleset")
		c.Await("root", host, "nft list ruleset | grep skuid")
	}
	c.equal(c.Run("root", "c1", reachable), "yes")
	c.equal(c.Run("alice", "c1", reachable), "")
	c.equal(c.Run("root", "ctl", reachable), "")
	j.on("c1", "echo more >$B/more; sync $B/more")

	// A first slice begins within a drive's first GiB.
	const marked = `sync -f /var/lib/dac/moosefs/volumes/*/slice-* 2>/dev/null || true
		for drive in /run/drives/drive*; do dd if=$drive bs=4M count=256 iflag=direct status=none; done | tr -d '\0' | grep -qa worth-stealing && echo yes || echo no`
	c.equal(c.Run("root", server, marked), "yes")
	j.end()
	c.equal(c.Run("root", server, marked), "no")
}

func serversReboot(c cluster) {
	c.Run("alice", "ctl", "dacctl create lasting 2GiB; head -c 3M /dev/urandom >lasting")
	const attach = "#DW persistentdw name=lasting"
	writer := c.job("alice", "c1", attach)
	writer.begin()
	writer.on("c1", "for i in 1 2 3 4 5 6 7 8; do cp lasting ${P}_lasting/global/$i; done")
	writer.end()
	// The job's writes are safe once the servers have flushed by themselves, long before the kernel would.
	time.Sleep(12 * time.Second)
	for _, server := range []string{"s1", "s2"} {
		c.Crash(server)
	}
	for _, server := range []string{"s2", "s1"} {
		c.Start(server)
	}
	reader := c.job("alice", "c1", attach)
	reader.begin()
	reader.on("c1", "for i in 1 2 3 4 5 6 7 8; do cmp lasting ${P}_lasting/global/$i; done")
	reader.end()
	c.Run("alice", "ctl", "dacctl destroy lasting")
}

func aNodeCrashes(c cluster) {
	j := c.job("alice", "c1", smallest+" access_mode=striped,private", stageOut+"crashed")
	j.begin()
	j.on("c1", "echo result >$B/result")
	c.Crash("c1")
	j.end()
	c.equal(c.Run("alice", "ctl", "cat crashed/result"), "result")
	c.Start("c1")
}

func aGrowthFails(c cluster) {
	c.Run("root", "ctl", "dacctl nodes drain s2")
	c.Run("alice", "ctl", "dacctl create grown 512MiB; head -c 1M /dev/urandom >piece")
	c.Run("root", "ctl", "dacctl nodes undrain s2")
	c.Run("root", "s1", "mount --bind /bin/false $(realpath $(command -v mkfs.xfs))")
	c.refused("alice", "ctl", "dacctl grow grown 3GiB", "on s1")
	j := c.job("alice", "c1", "#DW persistentdw name=grown")
	j.begin()
	rig.Eventually(c.t, "the slices that did join take data", func() bool {
		j.on("c1", "cp piece $(mktemp -p ${P}_grown/global); sleep 0.2")
		return c.Run("root", "s2", "find /var/lib/dac/moosefs/volumes -name 'chunk_*'") != ""
	})
	for _, server := range []string{"s1", "s2"} {
		c.Run("root", server, "sync -f /var/lib/dac/moosefs/volumes/*/slice-*")
	}
	c.Crash("s2")
	c.Start("s2")
	c.Await("alice", "c1", j.script("for file in ${P}_grown/global/*; do dd if=$file iflag=direct bs=1M status=none | cmp - piece; done"))
	j.end()

	c.Crash("s2")
	c.refused("root", "ctl", "dacctl nodes remove s2 --force", "grown")
	c.Run("alice", "ctl", "dacctl destroy grown")
	c.refused("root", "ctl", "dacctl nodes remove s2", "--force")
	c.Run("root", "ctl", "dacctl nodes remove s2 --force")
}
