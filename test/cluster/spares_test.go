package cluster_test

import (
	"strings"
	"testing"
)

// spare waits for the pool's only one, and returns its identity.
func (c cluster) spare() string {
	c.t.Helper()
	return c.identity(c.Await("root", "ctl", `dacctl ls --all | awk '/^spare-.* ready / {print $1}' | grep .`))
}

func TestSpares(t *testing.T) {
	c := newCluster(t, "--servers", "2", "--drives", "1", "--compute", "1", "--spares", "1")

	c.alone("AJobIsHandedOne", func(c cluster) {
		spare := c.spare()
		c.equal(c.used().String(), "0B")
		c.Run("alice", "ctl", "mkdir in; echo question >in/file")
		j := c.job("alice", "c1", "#DW jobdw capacity=6GiB", "#DW stage_in type=directory source=$C/in destination=$B/work",
			"#DW stage_out type=directory source=$B/work destination=$C/out")
		j.begin()
		c.equal(c.identity(j.token), spare)
		c.equal(j.on("c1", "df -h --output=size $B | tail -1; stat -c '%U %a' $B; ls $B; tr a-z A-Z <$B/work/file >$B/work/answer"), "6.0G\nalice 700\nwork")
		c.refused("bob", "c1", j.script("ls $B"), "Permission denied")
		j.end()
		c.equal(c.Run("alice", "ctl", "cat out/answer"), "QUESTION")
	})

	c.alone("ABrokenOneIsReplacedUnseen", func(c cluster) {
		spare := c.spare()
		c.Run("root", "s2", "xfs_io -x -c shutdown /var/lib/dac/moosefs/volumes/"+spare+"/slice-*")
		j := c.job("bob", "c1", "#DW jobdw capacity=4GiB")
		j.begin()
		c.equal(j.on("c1", "echo fine >$B/file; cat $B/file"), "fine")
		j.end()
	})

	c.alone("HardwareIsRemovedFromUnderOne", func(c cluster) {
		c.Await("root", "ctl", `! dacctl ls --json | grep '"phase"'`)
		c.spare()
		drive := strings.TrimSpace(c.Run("root", "ctl", `dacctl drives | awk '$1 == "s2" {print $3}'`))
		c.Run("root", "ctl", "dacctl drives remove "+drive+"; dacctl nodes remove s1; dacctl fsck")
	})
	c.wantNothingLeft("s1", "s2", "c1")
}
