package cluster_test

import (
	"fmt"
	"math/rand/v2"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/test/rig"
)

func cacheConflict(c cluster) {
	c.Run("bob", "ctl", "mkdir both; echo old >both/f; echo old >both/closed; chmod 444 both/closed")
	j := c.job("bob", "c1", "#DW jobdw type=cache pfs=$C/both capacity=512MiB")
	j.begin()
	j.inJob("c1", `cd $DW_JOB_STRIPED_CACHE; ! echo new >closed || exit 1
		exec 3>>f; echo job >&3; echo elsewhere >~/both/f; exec 3>&-`)
	c.refused("alice", "c1", "ls /mnt/dac/"+j.token+"_job_cache/", "Permission denied")
	j.end()
	c.equal(c.Run("bob", "ctl", "cat both/f both/f?* both/closed"), "elsewhere\nold\njob\nold")
	c.Run("bob", "ctl", "dacctl show "+j.token+" | grep 'conflict:.*both/f'")

	// A slot with this mode is never written back, so the cancelled job's new file has only its placeholder.
	j = c.job("bob", "c1", "#DW jobdw type=cache pfs=$C/both capacity=512MiB")
	j.begin()
	j.inJob("c1", "cd $DW_JOB_STRIPED_CACHE; exec 3>new; echo job >&3; chmod 700 /mnt/dac/"+j.token+"_job/cache/slot-*; test -e ~/both/new")
	j.do("teardown --hurry")
	c.Run("bob", "ctl", "test ! -e both/new; dacctl show "+j.token+" | grep -c 'half written' | grep -x 0")
}

func cacheFollowsDirectories(c cluster) {
	c.Run("bob", "ctl", "mkdir -p moving/work/deep")
	j := c.job("bob", "c1 c2", "#DW jobdw type=cache pfs=$C/moving capacity=512MiB")
	j.begin()
	inside := rig.Start(c.t, c.Shell("bob", "c1", "cd /mnt/dac/"+j.token+"_job_cache/work/deep; echo ready; "+
		"until [ -e ~/moving.go ]; do sleep 0.2; done; umask 002; echo result >f; mkdir d"))
	inside.AwaitOutput("ready")
	j.inJob("c2", "cd $DW_JOB_STRIPED_CACHE; mv work done; mkdir -p work/deep; touch ~/moving.go")
	inside.Expect(0)
	j.end()
	c.equal(c.Run("bob", "ctl", "cd moving; rmdir work/deep; cd done/deep; cat f; stat -c %a f d"), "result\n664\n775")
}

func readOnlyCache(c cluster) {
	c.Run("bob", "ctl", "mkdir model; head -c 8M /dev/urandom >model/weights")
	j := c.job("bob", "c1 c2", "#DW jobdw type=cache access_mode=ldbalance pfs=$C/model capacity=512MiB")
	j.begin()
	for _, node := range []string{"c1", "c2", "c1"} {
		j.inJob(node, "cd $DW_JOB_LDBAL_CACHE; cmp weights ~/model/weights; touch new 2>&1 | grep Read-only")
	}
	c.Await("bob", "ctl", "dacctl show "+j.token+" | grep ', 1 files fetched'")
	j.end()
}

// randomCacheUse touches several times the cache's capacity, on two nodes by turns.
func randomCacheUse(c cluster) {
	c.Run("alice", "ctl", "mkdir random plain")
	j := c.job("alice", "c1 c2", "#DW jobdw type=cache pfs=$C/random capacity=512MiB")
	j.begin()
	random := rand.New(rand.NewPCG(6, 0))
	for turn := range 6 {
		script := ""
		for range 25 {
			script += "{ " + randomCommand(random) + "; } 2>&1 || true\n"
		}
		node := []string{"c1", "c2"}[turn%2]
		c.equal(j.inJob(node, "cd $DW_JOB_STRIPED_CACHE\n"+script), j.on(node, "cd plain\n"+script))
	}
	// Holes cost central storage nothing, and the cache their whole size.
	c.Run("alice", "ctl", "for i in $(seq 8); do for d in random plain; do echo $i >$d/large$i; truncate -s 90M $d/large$i; done; done")
	c.equal(j.inJob("c2", "cd $DW_JOB_STRIPED_CACHE; head -qn1 large? large1 | xargs"), "1 2 3 4 5 6 7 8 1")
	c.Run("root", "c1", "test $(du -sbm /mnt/dac/"+j.token+"_job/cache | cut -f1) -le 512")
	j.end()
	const list = "find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f ! -name 'large*' -printf '%n ' -exec cksum {} \\; | sort"
	c.equal(c.Run("alice", "ctl", "cd random; chmod -R u+r .; "+list), c.Run("alice", "ctl", "cd plain; chmod -R u+r .; "+list))
}

func randomCommand(r *rand.Rand) string {
	name := func() string { return []string{"", "", "d/", "e/"}[r.IntN(4)] + string(rune('f'+r.IntN(3))) }
	dir := func() string { return string(rune('d' + r.IntN(2))) }
	commands := []string{
		"seq $n >$a", "seq $n >$a", "seq $n >>$a", "seq $n | dd of=$a bs=1K seek=3 conv=notrunc status=none", "truncate -s $n $a",
		"cksum $a", "cksum $a", "stat -c '%s %a %h' $a", "ls . $d", "rm -f $a", "mv -f $a $b", "ln $a $b", "ln -s f $a", "cp $a $b",
		"chmod 400 $a", "chmod 640 $a", "mkdir $d", "mkdir $d", "rmdir $d", "mv -T $d $e",
	}
	return fmt.Sprintf("a=%s b=%s d=%s e=%s n=%d; %s", name(), name(), dir(), dir(), r.IntN(50_000), commands[r.IntN(len(commands))])
}

// helperSource makes the calls that no shell can. "map FILE SOURCE" copies through a mapping, and with a third
// argument closes the file first. "count FILE N" adds 1 to a number N times under fcntl's lock, with one open.
const helperSource = `#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int argc, char **argv) {
	int fd = open(argv[2], O_RDWR);
	if (argv[1][0] == 'm') {
		off_t size = lseek(fd, 0, SEEK_END);
		char *pages = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (argc > 4) close(fd);
		return fread(pages, size, 1, fopen(argv[3], "r")) != 1 || munmap(pages, size) || (argc == 4 && close(fd));
	}
	for (int i = atoi(argv[3]); i > 0; i--) {
		char text[9] = "";
		if (lockf(fd, F_LOCK, 0) || pread(fd, text, 8, 0) < 0) return 1;
		sprintf(text, "%8d", atoi(text) + 1);
		if (pwrite(fd, text, 8, 0) != 8 || lockf(fd, F_ULOCK, 0)) return 1;
		usleep(20000);
	}
	return close(fd);
}
`

func (c cluster) buildHelper(user, path string) {
	need.Program(c.t, "cc", "gcc")
	c.WriteFile(user, "ctl", path+".c", helperSource)
	c.Run(user, "ctl", "cc -o "+path+" "+path+".c")
}

// cacheOnTwoNodes has what depends on the buffer's own file system: appends, locks, and the times of slots.
func cacheOnTwoNodes(c cluster) {
	c.buildHelper("bob", "shared.helper")
	const status = "stat -c '%i %y %z' opened"
	before := c.Run("bob", "ctl", `mkdir shared; cd shared; head -c 1M /dev/urandom >../shared.source; truncate -s 1M last
		echo 0 >flocked; : >locked; echo old | tee dated >opened; touch -d 2020-02-02 *; `+status)
	j := c.job("bob", "c1 c2", "#DW jobdw type=cache pfs=$C/shared capacity=512MiB")
	j.begin()
	in := "cd /mnt/dac/" + j.token + "_job_cache; "
	var nodes []*rig.Process
	for _, node := range []string{"c1", "c2"} {
		nodes = append(nodes, rig.Start(c.t, c.Shell("bob", node, in+"n="+node+`; exec 3>>held 4<>opened
			touch $n.ready; until [ -e c1.ready -a -e c2.ready ]; do sleep 0.05; done
			for i in $(seq 100); do echo $n $i >&3; done; for i in $(seq 20); do echo $n $i >>reopened; done
			~/shared.helper count locked 20; for i in $(seq 10); do flock flocked sh -c 'echo $(($(cat flocked) + 1)) >flocked'; done`)))
	}
	for _, node := range nodes {
		node.Expect(0)
	}
	const counts = "echo $(sort -u held | wc -l) $(sort -u reopened | wc -l) $(cat locked) $(cat flocked)"
	c.equal(c.Run("bob", "c2", in+"echo new >>dated; "+counts), "200 40 40 20")
	c.Run("bob", "c1", in+"exec 3<last; ~/shared.helper map last ~/shared.source closed")
	j.end()
	c.equal(c.Run("bob", "ctl", "cd shared; cmp last ../shared.source; find * -mmin +60; "+counts+"; "+status), "opened\n200 40 40 20\n"+before)
}

// A close that returned early would let the server write back, and call saved, what had not arrived.
func closeWaitsForTheServers(c cluster) {
	c.buildHelper("alice", "slow.helper")
	c.Run("alice", "ctl", "mkdir slow; head -c 200K /dev/urandom >slow.source; seq 99999 | head -c 200K | tee slow/mapped >slow/shared")
	j := c.job("alice", "c1", "#DW jobdw type=cache pfs=$C/slow capacity=512MiB")
	j.begin()
	var writers []*rig.Process
	for _, steps := range [][2]string{
		{"exec 3>written", "cat ~/slow.source >&3; exec 3>&-"},
		{"exec 3<>mapped; cat mapped >/dev/null", "~/slow.helper map mapped ~/slow.source"},
		// After a reader, the kernel maps the slot itself.
		{"exec 4<shared 3<>shared; cat shared >/dev/null", "~/slow.helper map shared ~/slow.source"},
	} {
		writer := rig.Start(c.t, c.Shell("alice", "c1", "cd /mnt/dac/"+j.token+"_job_cache; "+steps[0]+
			"; echo open; until [ -e ~/slow.go ]; do sleep 0.1; done; "+steps[1]))
		writer.AwaitOutput("open")
		writers = append(writers, writer)
	}
	signal := func(name string) { c.Run("root", c.show(j.token).Servers[0], "kill -"+name+" $(pgrep '^mfschunk')") }
	signal("STOP")
	c.Run("alice", "ctl", "touch slow.go; sleep 3")
	for i, writer := range writers {
		if !writer.Running() {
			c.t.Errorf("the close of writer %d has returned, with no server to take the data", i)
		}
	}
	signal("CONT")
	for _, writer := range writers {
		writer.Expect(0)
	}
	j.end()
	c.Run("alice", "ctl", "for f in written mapped shared; do cmp slow.source slow/$f; done")
}
