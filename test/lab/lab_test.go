// Package lab_test tests daclab itself.
package lab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"dataaccelerator/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// smallest is the lab that starts soonest.
var smallest = []string{"--servers", "1", "--drives", "1", "--compute", "1"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// loopsOf returns the loop devices whose files are, or were, in the lab.
func loopsOf(l *rig.Lab) []string {
	var loops []string
	paths, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, path := range paths {
		if text, _ := os.ReadFile(path); strings.HasPrefix(string(text), l.Dir+"/") {
			loops = append(loops, "/dev/"+strings.Split(path, "/")[3])
		}
	}
	return loops
}

// helpersOf returns the ids of the lab's inits and of its watch.
func helpersOf(t *testing.T, l *rig.Lab) []int {
	t.Helper()
	processes, err := procfs.AllProcs()
	must(t, err)
	var pids []int
	for _, p := range processes {
		if args, _ := p.CmdLine(); len(args) > 2 && args[0] == "daclab" && args[2] == l.Dir {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// remains describes what is left of a lab.
func remains(t *testing.T, l *rig.Lab) string {
	t.Helper()
	left := loopsOf(l)
	for _, pid := range helpersOf(t, l) {
		left = append(left, "process "+strconv.Itoa(pid))
	}
	if _, err := os.Lstat(l.Dir); err == nil {
		left = append(left, l.Dir)
	}
	return strings.Join(left, ", ")
}

func down(t *testing.T, l *rig.Lab) {
	t.Helper()
	rig.Start(t, l.Daclab("down")).Expect(0)
	expect(t, "left after down", remains(t, l), "")
}

func TestDefaultLab(t *testing.T) {
	t.Parallel()
	passwd, err := os.ReadFile("/etc/passwd")
	must(t, err)
	l := rig.StartLab(t, "--spare-drives", "1", "--login", "1")
	for _, step := range []struct {
		name string
		test func(*testing.T, *rig.Lab)
	}{
		{"ready on return", testReady}, {"job", testJob}, {"exec", testExec}, {"hosts", testHosts},
		{"supervision", testSupervision}, {"power cut", testPowerCut},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.test(t, l.For(t)) }) {
			return
		}
	}
	rig.Start(t, l.Up()).Expect(1, "already holds a lab")
	l.Run("root", "ctl", "dacctl pools")
	after, err := os.ReadFile("/etc/passwd")
	must(t, err)
	expect(t, "the machine's users", string(after), string(passwd))
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	if strings.Contains(string(mounts), l.Dir) {
		t.Errorf("the machine sees the lab's mounts:\n%s", mounts)
	}
	down(t, l)
	down(t, l)
}

func testReady(t *testing.T, l *rig.Lab) {
	expect(t, "nodes", l.Run("bob", "l1", "sinfo -h -o '%N %T'"), "c[1-2] idle")
	expect(t, "active drives", l.Run("root", "ctl", "dacctl drives | grep -c active"), "4")
	expect(t, "spare drives", l.Run("root", "ctl", "dacctl drives | grep -c blank"), "2")
	l.Run("root", "ctl", "scontrol show burst | grep 'DefaultPool=default Granularity=512MiB TotalSpace=[1-9]'")
}

func testJob(t *testing.T, l *rig.Lab) {
	l.WriteFile("alice", "ctl", "job.sh", `#!/bin/bash -e
#SBATCH --nodes=2
#DW jobdw capacity=1GiB access_mode=striped type=scratch pool=default
#DW stage_in type=file source=/central/alice/in destination=$DW_JOB_STRIPED/in
#DW stage_out type=directory source=$DW_JOB_STRIPED/out destination=/central/alice/out
cd "$DW_JOB_STRIPED"
mkdir out
srun sh -c 'echo $(cat in) $(hostname) >out/$(hostname)'
`)
	l.Run("alice", "ctl", "echo hello >in; sbatch job.sh")
	l.Await("alice", "ctl", `queue=$(squeue -h); test -z "$queue"`)
	expect(t, "the job's output", l.Run("alice", "s1", "cat slurm-*.out out/*"), "hello c1\nhello c2")
}

func testExec(t *testing.T, l *rig.Lab) {
	cmd := l.Shell("alice", "c2", `echo "$(cat) $(id -Gn) $(hostname) $PWD"; echo oops >&2; exit 7`)
	cmd.Stdin = strings.NewReader("input")
	result := rig.Start(t, cmd).Expect(7)
	expect(t, "stdout", result.Stdout, "input alice project c2 /central/alice\n")
	expect(t, "stderr", result.Stderr, "oops\n")
	rig.Start(t, l.Command("bob", "c1", "printf", "[%s]", "$HOME; a", "--user")).Expect(0, "[$HOME; a][--user]")

	p := rig.Start(t, l.Shell("bob", "c1", "echo started; exec sleep 600"))
	p.AwaitOutput("started")
	p.Signal(syscall.SIGTERM)
	p.Expect(128 + int(syscall.SIGTERM))

	rig.Start(t, l.Command("root", "c1", "no-such-program")).Expect(127, "no-such-program")
	rig.Start(t, l.Command("root", "c1", "/etc/passwd")).Expect(126, "permission denied")
	rig.Start(t, l.Command("root", "c3", "true")).Expect(2, "ctl, s1, s2, c1, c2, l1")
	rig.Start(t, l.Command("carol", "c1", "true")).Expect(2, "alice, bob")
}

func testHosts(t *testing.T, l *rig.Lab) {
	const private = "/tmp /run /mnt /etc /var/lib/dac"
	name := filepath.Base(l.Dir) + ".mark"
	l.Run("root", "c1", fmt.Sprintf("for dir in %s; do touch $dir/%s; done", private, name))
	expect(t, "c1's files on c2", l.Run("root", "c2", fmt.Sprintf("find %s -maxdepth 1 -name %s", private, name)), "")
	for dir := range strings.FieldsSeq(private) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			t.Errorf("the machine sees c1's file in %s", dir)
		}
	}
	l.Run("root", "c1", "test ! -w /usr/bin")
	expect(t, "homes", l.Run("bob", "s2", "mountpoint -q /central; stat -c %U /central/alice /central/bob"), "alice\nbob")
	expect(t, "real disks", l.Run("root", "s1", `for f in /dev/*; do if [[ -b $f && $f != /dev/loop* ]]; then echo $f; fi; done`), "")
	expect(t, "the drives that s1 considers",
		l.Run("root", "ctl", `dacctl drives | grep -w s1 | grep -o '/dev/[a-z0-9]*' | sort`),
		l.Run("root", "s1", "readlink /run/drives/* | sort"))
}

func testSupervision(t *testing.T, l *rig.Lab) {
	orphan := l.Run("root", "c1", "sleep 0.1 >/dev/null 2>&1 & echo $!")
	l.Await("root", "c1", "test ! -e /proc/"+orphan)

	first := l.Run("root", "c1", "cat /run/dacd.pid; kill -KILL $(</run/dacd.pid)")
	l.Await("root", "c1", "pid=$(cat /run/dacd.pid); test $pid != "+first+"; grep -x dacd /proc/$pid/comm")
	l.StopDaemon("c1", "dacd", "TERM")
	expect(t, "held dacd", l.Run("root", "c1", "sleep 0.6; cat /proc/[0-9]*/comm 2>/dev/null | grep -x dacd || true"), "")
	l.StartDaemon("c1", "dacd")
}

func testPowerCut(t *testing.T, l *rig.Lab) {
	const mountSpare = "spare=$(readlink /run/drives/spare1); addpart $spare 1 2048 1048576; %s; mkdir -p /mnt/x; mount ${spare}p1 /mnt/x; cd /mnt/x; "
	before := l.Run("root", "s1", fmt.Sprintf(mountSpare, "mkfs.xfs -q ${spare}p1")+
		"touch /var/lib/dac/kept /tmp/gone /run/gone; echo flushed >a; sync -f a; echo $spare")
	boot := l.Run("root", "s1", "cat /proc/sys/kernel/random/boot_id")
	victim := rig.Start(t, l.Shell("root", "s1", "echo started; exec sleep 600"))
	victim.AwaitOutput("started")

	l.Crash("s1")
	l.Crash("s1")
	victim.Expect(128 + int(syscall.SIGKILL))
	rig.Start(t, l.Command("root", "s1", "true")).Expect(1, "daclab start s1")
	if loops := loopsOf(l); len(loops) != 3 {
		t.Errorf("attached while s1 is down: %v, want only the three of s2", loops)
	}

	l.Start("s1")
	l.Start("s1")
	l.Run("root", "s1", "test -e /var/lib/dac/kept; test ! -e /tmp/gone; test ! -e /run/gone")
	l.Run("root", "s1", "spare=$(readlink /run/drives/spare1); test $spare != "+before+"; test ! -e ${spare}p1")
	l.Run("root", "s1", "test $(</proc/sys/kernel/random/boot_id) != "+boot)
	expect(t, "the flushed file", l.Run("root", "s1", fmt.Sprintf(mountSpare, "true")+"cat a"), "flushed")

	for _, host := range []string{"ctl", "c1"} {
		l.Crash(host)
		l.Start(host)
	}
	l.Await("root", "ctl", "test $(dacctl drives | grep -c active) = 4")
	expect(t, "a job on the rebooted node", l.Run("bob", "ctl", "srun --quiet --nodelist c1 hostname"), "c1")
}

func TestLuaWithLimitedLinks(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "more.toml")
	must(t, os.WriteFile(config, []byte("\ufeff[controller]\r\nhold = '1h'\r\n[[pool]]\r\nname = 'second'\r\nbackend = 'moosefs'\r\ngrain = '1GiB'\r\n"), 0o600))
	l := rig.StartLab(t, "--plugin", "lua", "--servers", "1", "--link-rate", "400mbit", "--central-rate", "200Mbit", "--config", config)
	l.Run("root", "ctl", "scontrol show burst | grep Name=lua; dacctl pools | grep second")
	l.Run("root", "s1", "tc qdisc show dev eth0 | grep 'tbf.*rate 400Mbit'; ip link show eth0 | grep 'mtu 9000'")
	l.Run("root", "c1", "tc qdisc show dev eth1 | grep 'tbf.*rate 200Mbit'; tc qdisc show dev eth0 | grep noqueue")
	expect(t, "/central", l.Run("alice", "c2", "stat -f -c %T /central"), "fuseblk")
	testJob(t, l)
}
