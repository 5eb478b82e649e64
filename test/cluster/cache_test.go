package cluster_test

import (
	"fmt"
	"math/rand/v2"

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

// A close that returned early would let the server write back, and call saved, what had not arrived.
func closeWaitsForTheServers(c cluster) {
	c.Run("alice", "ctl", "mkdir slow; head -c 200K /dev/urandom >slow.source")
	j := c.job("alice", "c1", "#DW jobdw type=cache pfs=$C/slow capacity=512MiB")
	j.begin()
	writer := rig.Start(c.t, c.Shell("alice", "c1", "exec 3>/mnt/dac/"+j.token+"_job_cache/file; echo open; "+
		"until [ -e slow.go ]; do sleep 0.1; done; cat slow.source >&3; exec 3>&-"))
	writer.AwaitOutput("open")
	signal := func(name string) { c.Run("root", c.show(j.token).Servers[0], "kill -"+name+" $(pgrep '^mfschunk')") }
	signal("STOP")
	c.Run("alice", "ctl", "touch slow.go; sleep 3")
	if !writer.Running() {
		c.t.Error("the close has returned, with no server to take the data")
	}
	signal("CONT")
	writer.Expect(0)
	j.end()
	c.Run("alice", "ctl", "cmp slow.source slow/file")
}
