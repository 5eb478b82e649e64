package sharing_test

import (
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

const (
	checkpointLine = "#DW checkpoint source=$B/ckpt destination=$C/ckpt keep=1"
	journalLine    = "#DW journal source=$B/logs destination=$C/logs interval=1s"
)

func TestServicesInAProjectDirectory(t *testing.T) {
	t.Parallel()
	daemon := startDaemon(t)
	for name, test := range map[string]func(site){
		"rights": servicesKeepRights, "default ACL": servicesObeyADefaultACL, "two users": servicesOfTwoUsers,
		"links": checkpointLinks, "forced owner": servicesOnAForcedOwner, "a removed journal": removedJournal,
		"arrays": arraysWithOneDestination, "a stage-out around them": servicesInsideAStageOut,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, daemon)
			s.run(root, "chown alice:project $C; chmod 2775 $C")
			test(s)
		})
	}
}

var lastJob atomic.Int64

func (s site) begin(u *user, directives ...string) *job {
	s.t.Helper()
	j, err := s.start(int(lastJob.Add(1)), u, directives...)
	s.t.Cleanup(j.drop)
	s.must(err)
	return j
}

func (j *job) work(script string) string {
	j.t.Helper()
	return j.run(j.user, "cd $B; "+script, j.env()...)
}

// finish ends the job, and erases its buffer.
func (j *job) finish(script string) {
	j.t.Helper()
	j.work(script)
	j.must(j.stageOut())
	j.drop()
}

func (s site) equal(got, want string) {
	s.t.Helper()
	got = strings.Join(strings.Fields(got), " ")
	if got != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

// wantAccess takes, for each path, what Bob and the outsider can do.
func (s site) wantAccess(want map[string][2]string) {
	s.t.Helper()
	central := s.probe(s.central)
	for path, rights := range want {
		if n := central[path]; n == nil || n.can[bob] != rights[0] || n.can[outsider] != rights[1] {
			s.t.Errorf("%s is %v, want bob:%s outsider:%s", path, n, rights[0], rights[1])
		}
	}
}

func servicesKeepRights(s site) {
	s.run(alice, "umask 002; mkdir $C/ckpt $C/logs; mkdir -m 700 $C/logs/old")
	s.begin(alice, checkpointLine, journalLine).finish(`mkdir ckpt/1 logs/old
		for dir in ckpt/1 logs; do (cd $dir; mkdir -m 700 closed
			for name in open private guest barred closed/log; do echo text >$name; done
			chmod 600 private; setfacl -m u:outsider:r,g::-,o::- guest; setfacl -m u:bob:- barred); done
		echo text >logs/old/log; dacctl checkpoint commit ckpt/1`)
	for _, dir := range []string{"ckpt/1/", "logs/"} {
		s.wantAccess(map[string][2]string{
			dir + "open": {"r", "r"}, dir + "private": {"", ""}, dir + "closed/log": {"", ""}, dir + "guest": {"", "r"}, dir + "barred": {"", "r"},
		})
	}
	s.wantAccess(map[string][2]string{"logs/old/log": {"", ""}, "ckpt/.dac-checkpoints": {"rw", "r"}})
	s.equal(s.run(root, "find $C ! -group project -o -type d ! -perm -2000 -o -name '.dacpart*'"), "")
}

func servicesObeyADefaultACL(s site) {
	s.run(alice, "setfacl -d -m g:project:rwx,o::- $C")
	s.begin(alice, checkpointLine, journalLine).finish(`mkdir ckpt/1 logs/sub
		for dir in ckpt/1 logs/sub; do echo text >$dir/open; (umask 077; echo text >$dir/private); done; touch ckpt/1/COMPLETE`)
	for _, dir := range []string{"ckpt/1", "logs/sub"} {
		s.wantAccess(map[string][2]string{dir: {"rw", ""}, dir + "/open": {"rw", ""}, dir + "/private": {"", ""}})
	}
}

func servicesOfTwoUsers(s site) {
	s.run(alice, "umask 002; mkdir $C/ckpt $C/logs")
	s.begin(alice, checkpointLine, journalLine).finish("umask 002; echo alice >ckpt/state; dacctl checkpoint commit ckpt/state; echo head >logs/log")
	second := s.begin(bob, checkpointLine, journalLine)
	second.work("echo bob >>ckpt/state; dacctl checkpoint commit ckpt/state; printf 'head\nbob\n' >logs/log")
	s.must(second.stageOut())
	s.equal(s.run(bob, "cd $C; cat ckpt/state logs/log; echo /; cat */*.conflict-"+second.id), "alice head / alice bob head bob")
	if told := second.reported("conflicts"); !strings.Contains(told, "ckpt/state") || !strings.Contains(told, "logs/log") {
		s.t.Errorf("the conflicts are %q", told)
	}

	// A checkpoint that Alice cannot read does not keep her from starting, and is not pruned.
	s.begin(bob, checkpointLine).finish("mkdir -m 700 ckpt/secret; touch ckpt/secret/COMPLETE")
	third := s.begin(alice, checkpointLine)
	s.equal(third.work("cat ckpt/*"), "alice")
	third.finish("echo again >ckpt/next; dacctl checkpoint commit ckpt/next")
	s.equal(s.run(bob, "ls $C/ckpt"), "next secret")
}

func checkpointLinks(s site) {
	s.run(alice, "echo input >$C/input")
	const read = "cd ckpt/latest; cat own near mesh input"
	s.begin(alice, checkpointLine, journalLine).finish(`echo mesh >mesh; echo near >near; mkdir ckpt/1; cd ckpt/1; echo own >state
		ln -s $B/ckpt/1/state own; ln -s ../../near near; ln -s $B/mesh mesh; ln -s $C/input input
		touch COMPLETE; ln -s $B/ckpt/1 ../latest; echo log >$B/logs/1; ln -s $B/logs/1 $B/logs/latest`)
	s.equal(s.run(alice, "cd $C; cat logs/latest; "+read), "log own near mesh input")
	next := s.begin(alice, checkpointLine)
	s.run(alice, "mv $C/ckpt $C/away")
	s.equal(next.work(read), "own near mesh input")
}

func servicesOnAForcedOwner(s site) {
	need.Program(s.t, "bindfs", "bindfs")
	s.must(os.Mkdir(s.central+"/real", 0o755), os.Mkdir(s.central+"/forced", 0o755))
	rig.Start(s.t, exec.Command("bindfs", "-f", "--force-user=outsider", "--perms=a+rwX", "--chmod-deny", s.central+"/real", s.central+"/forced"))
	s.central += "/forced"
	s.t.Cleanup(func() { s.must(syscall.Unmount(s.central, syscall.MNT_DETACH)) })
	rig.Eventually(s.t, "bindfs is mounted", func() bool { return s.look(s.central).owner == uint64(outsider.id) })

	s.begin(alice, checkpointLine, journalLine).finish("mkdir ckpt/1; echo one >ckpt/1/state; touch ckpt/1/COMPLETE; echo one >logs/log")
	j := s.begin(alice, checkpointLine, journalLine)
	j.work("mkdir ckpt/2; cat ckpt/1/state - >ckpt/2/state <<E\ntwo\nE\ntouch ckpt/2/COMPLETE; printf 'one\ntwo\n' >logs/log")
	s.must(j.stageOut())
	s.equal(s.run(alice, "cd $C; ls ckpt logs; cat ckpt/2/state logs/log"), "ckpt: 2 logs: log one two one two")
}

// The job ends between two passes, so only the follower's last look can save the last line.
func removedJournal(s site) {
	j := s.begin(alice, journalLine)
	j.finish("echo first >logs/log; until test -s $C/logs/log; do sleep 0.05; done; echo last >>logs/log; rm logs/log")
	s.equal(s.run(alice, "cat $C/logs/log"), "first last")
}

func arraysWithOneDestination(s site) {
	for _, c := range []struct {
		index  uint32
		inTurn bool
		writes string
		starts string
	}{{1, false, "a", ""}, {2, false, "b", ""}, {1, false, "c", "a"}, {2, false, "d", "b"}, {1, true, "e", ""}, {2, true, "f", "e"}} {
		s.slurm = model.Origin{Group: 900, Task: &c.index, InTurn: c.inTurn}
		j := s.begin(alice, checkpointLine)
		s.equal(j.work("touch ckpt/state; cat ckpt/state"), c.starts)
		j.finish("echo " + c.writes + " >ckpt/state; dacctl checkpoint commit ckpt/state")
	}
}

// The whole buffer goes to the directory that holds the services' destinations.
func servicesInsideAStageOut(s site) {
	const in, out = "#DW stage_in type=directory source=$C destination=$B", "#DW stage_out type=directory source=$B destination=$C"
	end := func(j *job, script, want string) {
		s.t.Helper()
		j.work(script)
		s.must(j.stageOut())
		s.equal(s.run(alice, "cd $C; grep -r . ckpt/* logs/* | LC_ALL=C sort"), want)
		if told := j.reported("conflicts"); strings.Contains(told, s.central) {
			s.t.Errorf("the conflicts are %q", told)
		}
		j.drop()
	}
	end(s.begin(alice, in, checkpointLine, journalLine, out), `echo a >logs/log; until test -s $C/logs/log; do sleep 0.05; done
		echo b >>logs/log; echo notes >ckpt/notes; echo 1 >ckpt/last; dacctl checkpoint commit ckpt/last`,
		"ckpt/last:1 ckpt/notes:notes logs/log:a logs/log:b")
	end(s.begin(alice, in, checkpointLine, out), "echo 2 >ckpt/last; dacctl checkpoint commit ckpt/last", "ckpt/last:2 ckpt/notes:notes logs/log:a logs/log:b")
	killed := s.begin(alice, checkpointLine, out)
	end(killed, "echo half >ckpt/last", "ckpt/last.unfinished-"+killed.id+":half ckpt/last:2 ckpt/notes:notes logs/log:a logs/log:b")
	s.equal(s.begin(alice, checkpointLine).work("cat ckpt/last"), "2")
}
