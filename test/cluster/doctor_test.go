package cluster_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"dataaccelerator/test/rig"
)

func TestDoctorAndRails(t *testing.T) {
	c := newCluster(t, "--servers", "1", "--rails", "2", "--compute", "1")
	c.alone("ARP flux", arpFlux)
	c.alone("a plan", aPlan)
	c.alone("other faults", otherFaults)
}

// The lab gives s1 these two addresses, on eth0 and rail2.
var rails = map[string]string{"eth0": "10.0.1.1", "rail2": "10.0.11.1"}

// answerFor returns the interface whose hardware address c1 learns for one of s1's addresses.
func (c cluster) answerFor(address string) string {
	c.t.Helper()
	c.Run("root", "s1", "ip neigh flush all")
	learned := c.Await("root", "c1", fmt.Sprintf(
		"ip neigh flush to %s; echo >/dev/udp/%[1]s/9; sleep 0.2; ip neigh show to %[1]s | grep -Eo '([0-9a-f]{2}:){5}[0-9a-f]{2}'", address))
	return c.Run("root", "s1", "basename $(dirname $(grep -l "+learned+" /sys/class/net/*/address))")
}

// trafficOfAJob writes and reads a chunk on each of s1's two drives, and returns each rail's MiB.
func (c cluster) trafficOfAJob() (received, sent map[string]int) {
	c.t.Helper()
	count := func(direction string) map[string]int {
		counts := map[string]int{}
		for name := range rails {
			bytes, _ := strconv.Atoi(c.Run("root", "s1", "cat /sys/class/net/"+name+"/statistics/"+direction+"_bytes"))
			counts[name] = bytes >> 20
		}
		return counts
	}
	j := c.job("alice", "c1", "#DW jobdw capacity=4GiB")
	j.begin()
	receivedBefore, sentBefore := count("rx"), count("tx")
	j.on("c1", "for i in $(seq 8); do dd if=/dev/urandom of=$B/$i bs=1M count=4 conv=fsync; done")
	j.on("c1", "for i in $(seq 8); do dd if=$B/$i of=/dev/null bs=1M iflag=direct; done")
	received, sent = count("rx"), count("tx")
	j.end()
	for name := range rails {
		received[name] -= receivedBefore[name]
		sent[name] -= sentBefore[name]
	}
	return received, sent
}

func arpFlux(c cluster) {
	// Both rails answer for both addresses, so one of the two is learned wrongly.
	rig.Eventually(c.t, "ARP shows the flux", func() bool {
		return c.answerFor(rails["eth0"]) != "eth0" || c.answerFor(rails["rail2"]) != "rail2"
	})
	if _, sent := c.trafficOfAJob(); sent["rail2"] > 1 || sent["eth0"] < 30 {
		c.t.Errorf("with flux, one rail should send everything; they sent %v MiB", sent)
	}
	c.refused("root", "ctl", "dacctl doctor", "s1: rails: ARP flux: eth0 answers for rail2's address 10.0.11.1")
	c.refused("root", "ctl", "dacctl doctor", "traffic from rail2's address 10.0.11.1 leaves by eth0")

	c.StopDaemon("s1", "dacd", "TERM")
	c.Run("root", "s1", `sed -i "/^\[network\]/a routing = 'apply'" /etc/dac/dacd.toml`)
	c.StartDaemon("s1", "dacd")
	c.Await("root", "ctl", "dacctl doctor")
	for name, address := range rails {
		c.equal(c.answerFor(address), name)
	}
	received, sent := c.trafficOfAJob()
	for name := range rails {
		if received[name] < 4 || sent[name] < received[name]-2 || sent[name] > received[name]+2 {
			c.t.Errorf("each rail should send back what it received; they received %v MiB and sent %v", received, sent)
		}
	}
	c.equal(c.Run("root", "s1", "ip rule | grep -c 'lookup 742'"), "2")
}

// aPlan holds the plan to what really runs, and to the files that are really there.
func aPlan(c cluster) {
	c.Run("alice", "ctl", "dacctl create planned 1GiB")
	c.refused("alice", "ctl", "dacctl plan planned", "needs root")
	plan := c.Run("root", "ctl", "dacctl plan planned")
	facts := c.Run("root", "s1", `ps -o args= -C mfsmaster,mfschunkserver | grep -w start | sed 's,^[^ ]*/,,; s/ *$//'
		findmnt -rn -t xfs -o UUID,TARGET | grep /volumes/ | tr ' ' '\n'
		cat /var/lib/dac/moosefs/volumes/*/*/*.cfg`)
	secret := regexp.MustCompile(`\b[0-9a-f]{32}\b`)
	if !secret.MatchString(facts) || secret.MatchString(plan+c.Run("root", "ctl", "dacctl plan --json planned")) {
		c.t.Errorf("the secrets should be in the files, and not in the plan:\n%s", plan)
	}
	for fact := range strings.SplitSeq(secret.ReplaceAllString(facts, "(hidden)"), "\n") {
		if !strings.Contains(plan, fact) {
			c.t.Errorf("the plan lacks %q", fact)
		}
	}
	c.Run("alice", "ctl", "dacctl destroy planned")
}

func otherFaults(c cluster) {
	c.refused("alice", "ctl", "dacctl doctor", "needs root")
	c.Run("root", "s1", "umount -l /central; touch /tmp/hidden; mount --bind /tmp/hidden $(realpath $(command -v mfsmaster)); ip link set rail2 down")
	c.StopDaemon("c1", "dacd", "TERM")
	c.Run("root", "ctl", "dacctl nodes drain s1")
	output, _ := c.Try("root", "ctl", "dacctl doctor")
	for _, want := range []string{
		"s1: central: /central is not mounted", "s1: programs: mfsmaster", "install the package moosefs-master",
		"s1: rails: the rail rail2 has no link", "c1: link: its dacd does not answer", "pool default has no space",
	} {
		if !strings.Contains(output, want) {
			c.t.Errorf("no %q in:\n%s", want, output)
		}
	}

	c.Run("root", "ctl", "dacctl nodes remove c1")
	c.refused("root", "ctl", "dacctl doctor", "1 of Slurm's nodes cannot mount buffers, among them c1")
	c.StopDaemon("ctl", "slurmctld", "TERM")
	c.Run("root", "ctl", "sed -i 's/,TeardownFailure//; s/^DefaultPool=.*/DefaultPool=other/' /etc/slurm/burst_buffer.conf; echo KillWait=600 >>/etc/slurm/slurm.conf")
	c.StartDaemon("ctl", "slurmctld")
	c.Await("root", "ctl", "scontrol show burst | grep DefaultPool=other")
	output, _ = c.Try("root", "ctl", "dacctl doctor")
	for _, want := range []string{"add TeardownFailure", `default pool is "other"`, "KillWait is 600 s"} {
		if !strings.Contains(output, want) {
			c.t.Errorf("no %q in:\n%s", want, output)
		}
	}
}
