package cluster_test

import (
	"fmt"
	"strings"

	"dataaccelerator/internal/api"
)

const listing = `find . -printf '%p %y %m %T@ %l\n' -type f -printf '%n\n' | sort; find . -type f -exec cksum {} + | sort`

// datasetUnderSlurm has enough files for both servers to fetch some.
func datasetUnderSlurm(c cluster) {
	c.Run("alice", "ctl", `mkdir -p set/d; cd set; head -c 6M /dev/urandom | split -a 3 -b 2000 - d/; head -c 40M /dev/urandom >large
		ln d/aaa again; ln -s d/aab link; truncate -s 600M sparse`)
	c.WriteFile("alice", "ctl", "listing.sh", listing)
	run := func(name string) api.Status {
		id := c.submit("alice", name, `#SBATCH --nodes=2
#DW jobdw pool=default capacity=512MiB
#DW stage_in type=dataset source=/central/alice/set destination=$DW_JOB_STRIPED/in/set
#DW stage_out type=directory source=$DW_JOB_STRIPED destination=/central/alice/`+name+`
srun bash -ec 'cd $DW_JOB_STRIPED/in/set; findmnt -no FSTYPE . | grep erofs; bash ~/listing.sh >$DW_JOB_STRIPED/$SLURMD_NODENAME'`)
		c.finish("alice", name, id)
		c.Run("alice", "ctl", fmt.Sprintf("(cd set; bash ~/listing.sh) >%s.want; cmp %[1]s.want %[1]s/c1; cmp %[1]s.want %[1]s/c2; test ! -e %[1]s/in/set", name))
		return c.show(id)
	}
	if first := run("set-first").Datasets[0]; first.Fetched.Files != 3148 {
		c.t.Errorf("the first job had %+v", first.Fetched)
	}
	c.Run("alice", "ctl", `cd set; t=$(stat -c %y d/aac); head -c 2000 /dev/urandom >d/aac; touch -d "$t" d/aac`)
	if second := run("set-second").Datasets[0]; second.Fetched.Files != 1 || second.Fetched.Bytes != 2000 {
		c.t.Errorf("the second job had %+v", second.Fetched)
	}
	c.Run("root", "ctl", "curl -s 127.0.0.1:7422/metrics >/tmp/metrics; grep '^dac_dataset_misses_total 2' /tmp/metrics; grep '^dac_dataset_saved_bytes_total [1-9]' /tmp/metrics")
	c.Run("alice", "ctl", "dacctl dataset drop set")
}

func datasetsStayClosed(c cluster) {
	const line = "#DW stage_in type=dataset source=/central/shared destination=$B/data"
	c.Run("root", "ctl", "install -d -o alice /central/shared")
	c.Run("alice", "ctl", "cd /central/shared; echo open >open; umask 077; echo alices-secret >closed")
	owners := c.job("alice", "c1", smallest, line)
	owners.begin()
	c.Run("alice", "ctl", "dacctl share /central/shared --user bob")
	refused := c.job("bob", "c1", smallest, line)
	refused.do("setup")
	c.refused("slurm", "ctl", refused.command("data_in"), `shared/closed": permission denied`)
	refused.do("teardown")

	c.Run("alice", "ctl", "rm /central/shared/closed")
	guests := c.job("bob", "c1", smallest, line)
	guests.begin()
	c.equal(guests.on("c1", "cat $B/data/*"), "open")
	use := c.show(guests.token).Datasets[0]
	if !use.Hit() {
		c.t.Errorf("the guest had %+v", use)
	}
	images := strings.Fields(c.Run("root", "c1", "ls -d /var/lib/dac/datasets/"+string(use.ID)+"/volume/dataset/*"))
	for _, j := range []job{owners, guests} {
		j.on("c1", `for f in `+strings.Join(images, " ")+`; do if cat $f || (: >>$f); then exit 1; fi; done
			if chmod u+w $B/data/open || touch $B/data/new; then exit 1; fi`)
	}
	c.refused("bob", "c1", owners.script("cat $B/data/closed"), "Permission denied")
	owners.end()
	guests.end()
	c.Run("alice", "ctl", "dacctl dataset drop /central/shared")
}

func archivesUnderSlurm(c cluster) {
	c.Run("alice", "ctl", "mkdir -p packed/d; cd packed; echo mesh >d/a; ln -s d/a link; tar -czf ../case.tgz .")
	id := c.submit("alice", "case", `#DW jobdw pool=default capacity=512MiB
#DW stage_in type=archive source=/central/alice/case.tgz destination=$DW_JOB_STRIPED/case
#DW stage_out type=archive source=$DW_JOB_STRIPED/case destination=/central/alice/case-%j.tar
cp $DW_JOB_STRIPED/case/link $DW_JOB_STRIPED/case/result`)
	c.finish("alice", "case", id)
	c.equal(c.Run("alice", "ctl", "mkdir case; tar -xf case-"+id+".tar -C case; cmp case/result packed/d/a; ls case | xargs"), "d link result")
}
