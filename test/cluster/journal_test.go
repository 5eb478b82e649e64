package cluster_test

// journalsEndTrue removes and rewrites files on a node, which the servers learn of only through the buffer's file system.
func journalsEndTrue(c cluster) {
	j := c.job("alice", "c1", "#DW jobdw capacity=512MiB", "#DW journal source=$B/logs destination=$C/true interval=1s",
		"#DW checkpoint source=$B/ckpt destination=$C/linked keep=1")
	j.begin()
	j.inJob("c1", `cd $B/logs; echo first >removed; head -c 1M /dev/zero >rewritten
		mkdir ../ckpt/1; echo state >../ckpt/1/state; dacctl checkpoint commit ../ckpt/1; ln -s $B/ckpt/1 ../ckpt/latest`)
	c.Await("alice", "ctl", "test -s true/removed; test $(stat -c %s true/rewritten) = 1048576; test -e linked/latest/state")
	whole := j.on("c1", `cd $B/logs; echo last >>removed; rm removed
		echo middle | dd of=rewritten bs=512K seek=1 conv=notrunc status=none; cksum <rewritten`)
	j.end()
	c.equal(c.Run("alice", "ctl", "cat true/removed; cksum <true/rewritten; ls linked"), "first\nlast\n"+whole+"\n1\nlatest")
}
