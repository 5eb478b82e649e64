package cache_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/service/cache"
)

// slow makes the copy of a few MiB take seconds.
const slow = 1 << 20

func TestAFileThatWasOnlyOpenedIsNeverTouched(t *testing.T) {
	s := newSite(t)
	const status = "stat -c '%n %i %s %y %z' . *"
	s.sh(s.Central, "for f in closed mapped open edited; do seq 9999 >$f; done")
	s.begin()
	s.must(s.open(s.a+"/closed", os.O_RDWR).Close())
	mapped := s.open(s.a+"/mapped", os.O_RDWR)
	pages, err := unix.Mmap(int(mapped.Fd()), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	s.must(err)
	if pages[0] != '1' {
		t.Errorf("the mapping starts with %q", pages[0])
	}
	s.must(unix.Munmap(pages), mapped.Close())
	open, edited := s.open(s.b+"/open", os.O_WRONLY|os.O_APPEND), s.open(s.b+"/edited", os.O_RDWR)
	s.sh(s.Central, "echo edit >edited")
	before := s.sh(s.Central, status)
	s.want(s.b, "cat edited", "edit")
	s.stopServer(syscall.SIGKILL)
	s.must(open.Close(), edited.Close())
	if unsaved, err := cache.ListUnsaved(s.Slots); err != nil || len(unsaved) > 0 {
		t.Errorf("a rescue would take %v: %v", unsaved, err)
	}
	s.end(0)
	s.want(s.Central, status, before)
}

func TestAWriteBackThatIsCutShortLeavesTheOldFile(t *testing.T) {
	for name, c := range map[string]struct {
		write  string
		signal syscall.Signal
	}{
		"a crash after O_TRUNC":   {"cat $C/new >f", syscall.SIGKILL},
		"a cancel after truncate": {"truncate -s 2 f; tail -c +3 $C/new >>f", syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.sh(s.Central, "seq 9 >f; seq 2000000 >new")
			s.Rate = slow
			s.begin()
			s.sh(s.a, "exec 3>>f; "+c.write)
			s.until("test -s .dacpart-*")
			s.want(s.b, "ls -A; cmp f $C/new", "f\nnew")
			s.stopServer(c.signal)
			s.sh(s.Central, "seq 9 | cmp - f")
			if c.signal == syscall.SIGTERM {
				s.want(s.Central, "ls -A", "f\nnew")
			}
			s.Rate, s.Verify = 0, true
			s.end(0)
			s.sh(s.Central, "cmp f new")
		})
	}
}

func TestWritesWhileTheServerIsAwayAreSaved(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "echo old >f")
	s.begin()
	file := s.open(s.a+"/f", os.O_WRONLY)
	s.stopServer(syscall.SIGKILL)
	s.write(file, "new")
	s.must(file.Close())
	s.end(0)
	s.want(s.Central, "cat f", "new")
}

func TestNamesWaitForTheContentThatTheyDependOn(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "mkdir d; for f in edited open packed; do echo old >$f; done")
	s.begin()
	s.want(s.a, "sed -i s/old/new/ edited; cat $C/edited", "new")
	s.want(s.a, "{ echo first; mv next open; cat $C/open >&2; echo second; } >next", "first")
	s.want(s.a, "cat packed >d/archive; rm packed; cat $C/d/archive", "old")
	s.want(s.a, "echo whole >part; mv part renamed; cat $C/renamed; echo whole >part; ln part linked; cat $C/linked", "whole\nwhole")
	s.want(s.a, "mkdir step.tmp; echo whole >step.tmp/f; mv step.tmp step; cat $C/step/f", "whole")
	s.end(0)
	s.want(s.Central, "cat open", "first\nsecond")
}

func TestAFullDirectoryLeavesTheOldFile(t *testing.T) {
	for name, prepare := range map[string]string{"replaced": "true", "in place": "ln f link"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.limit(s.Central, "3m")
			s.sh(s.Central, "seq 50000 >f; touch -d 2020-02-02 f; head -c 2M /dev/zero >filler; "+prepare)
			s.begin()
			s.sh(s.a, "{ echo changed; seq 150000; } 1<>f")
			e := s.finish()
			if len(e.Failures) != 1 || !e.Outage || !strings.Contains(e.Error, "no space left") {
				t.Errorf("got %+v", e)
			}
			s.want(s.Central, "seq 50000 | cmp - f; date -r f +%Y; find . -name '.dacpart*'; rm filler", "2020")
			s.end(0)
			s.sh(s.Central, "{ echo changed; seq 150000; } | cmp - f")
		})
	}
}

func TestRefusedTimesAndModesCostNoBytes(t *testing.T) {
	need.Program(t, "bindfs", "bindfs")
	s := newSite(t)
	below := s.top + "/below"
	s.must(os.Mkdir(below, 0o755), os.WriteFile(below+"/f", []byte("old\n"), 0o664), os.Chmod(below+"/f", 0o664))
	s.must(exec.Command("bindfs", "--force-user=54323", "--force-group=54330", "--perms=g+rwD", "--create-as-mounter", below, s.Central).Run())
	t.Cleanup(func() { _ = unix.Unmount(s.Central, unix.MNT_DETACH) })
	s.begin()
	s.sh(s.a, "echo new >>f; echo made >g")
	s.end(0)
	s.want(s.Central, "cat f g; stat -c %a f", "old\nnew\nmade\n664")
}

func TestAWrittenFileKeepsItsRightsAndLinks(t *testing.T) {
	need.Program(t, "setfacl", "acl")
	need.Program(t, "setfattr", "attr")
	s := newSite(t)
	s.sh(s.Central, `mkdir open closed; for f in plain acl group linked theirs foreign script open/private closed/f; do seq 2000 >$f; done
		chmod 640 plain; setfacl -m u:54323:rw,g::- acl; setfattr -n user.origin -v survey acl; chgrp 54330 group; chmod 660 group theirs foreign
		ln linked open/link; chmod 750 script; chmod 640 open/private; setfacl -d -m u:54323:rw open; chmod 555 closed; touch -d 2020-02-02 . open`)
	s.must(os.Chown(s.Central+"/theirs", colleague, project), os.Chown(s.Central+"/foreign", user, colleague))
	const files = " plain acl group linked theirs foreign script open/private closed/f"
	const status = "stat -c '%n %a %u %g %h'" + files + "; getfacl -n" + files + "; getfattr -d" + files + "; stat -c %y . open"
	before := s.sh(s.Central, status)
	s.Verify = true
	s.begin()
	numbers := s.sh(s.a, "stat -c %i"+files+"; for f in"+files+"; do echo new >$f; done")
	s.until("test $(cat" + files + " | wc -l) = 9")
	s.stopServer(syscall.SIGTERM)
	s.serve()
	s.want(s.b, "stat -c %i"+files, numbers)
	s.want(s.b, status, before)
	s.want(s.b, "for i in $(seq 20); do : >open/$i; done; find . -type f -printf '%i\n' | sort | uniq -d | wc -l; "+
		"rm open/[0-9]*; touch -d 2020-02-02 open", "1")
	s.end(0)
	s.want(s.Central, status, before)
	s.want(s.Central, "cat open/link"+files+" | uniq -c | xargs", "10 new")
}

func TestAWriteInPlaceIsUndoneAfterACrash(t *testing.T) {
	for name, c := range map[string]struct {
		prepare, meanwhile string
		signal             syscall.Signal
		loss               string
		// after holds once the next server has started, and atEnd after the stage-out.
		after, atEnd string
		conflicts    int
	}{
		"a crash":            {"ln d/f link", "", syscall.SIGKILL, "", "", "cmp new link", 0},
		"a cancel":           {"ln d/f link", "cmp old d/f", syscall.SIGTERM, "", "", "cmp new link", 0},
		"a power cut":        {"ln d/f link", "", syscall.SIGKILL, "power was cut", "cmp old d/f", "cmp new link", 0},
		"closed directories": {"chmod 555 d .", "", syscall.SIGKILL, "", "", "cmp new d/f", 0},
		"an edit afterwards": {
			"ln d/f link", "echo edit >d/f", syscall.SIGKILL, "", "",
			"grep -qx edit link; cmp old d/f.conflict-7; cmp new d/f.conflict-7.2", 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.beginWritingInPlace(c.prepare)
			s.stopServer(c.signal)
			s.sh(s.Central, c.meanwhile)
			s.Rate, s.PossibleLoss = 0, c.loss
			if c.loss != "" {
				if e := s.finish(); !strings.Contains(e.Error, c.loss) {
					t.Errorf("got %+v", e)
				}
				s.sh(s.Central, c.after)
			}
			s.PossibleLoss = ""
			s.end(c.conflicts)
			s.sh(s.Central, c.atEnd)
			s.want(s.Slots, "find . -name '.dacpart*'", "")
		})
	}
}

func TestAChangeThatKeepsSizeAndTimeCounts(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "for f in read both same; do echo old >$f; done; chmod 640 both; touch -d 2020-02-02 *; echo earlier >both.conflict-7")
	s.begin()
	s.want(s.a, `cat read; exec 3<>both 4<>same; echo job >&3; echo new >&4
		for f in read both same; do echo new >$C/$f; touch -d 2020-02-02 $C/$f; done; cat read`, "old\nnew")
	e := s.end(1)
	s.want(s.Central, "grep . *; stat -c %a both.conflict-7.2",
		"both:new\nboth.conflict-7:earlier\nboth.conflict-7.2:job\nread:new\nsame:new\n640")
	if c := e.Conflicts[0]; c.Path != s.Central+"/both" || !strings.HasSuffix(c.Reason, s.Central+"/both.conflict-7.2") {
		t.Errorf("the report is %+v", c)
	}
}

func TestTheJobsOwnChangesAreNoConflict(t *testing.T) {
	need.Program(t, "setfattr", "attr")
	s := newSite(t)
	s.sh(s.Central, "mkdir d; echo old >d/f")
	s.begin()
	s.sh(s.a, `exec 3>>d/f; echo new >&3; cd $B; chmod 600 d/f; chgrp 54330 d/f; ln d/f g; mv d e; mv e/f e/h; rm g
		setfattr -n user.a -v b e/h; touch -d 2021-03-03 e/h; chmod 400 e/h`)
	s.end(0)
	s.want(s.Central, "find . -type f -printf '%p %m %G %TY\n'; cat e/h; getfattr --only-values -n user.a e/h",
		"./e/h 400 54330 2021\nold\nnew\nb")
}

func TestTemporaryFilesAreNeverInTheJobsWay(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "seq 2000000 >new")
	s.Rate = slow
	s.begin()
	s.sh(s.a, "for d in removed closed; do mkdir $d; cat $C/new >$d/f; done")
	s.until("test $(find . -name '.dacpart-*' | wc -l) = 2")
	s.sh(s.b, "rm -r removed; chmod 555 closed")
	s.stopServer(syscall.SIGKILL)
	s.Rate = 0
	s.end(0)
	s.want(s.Central, "cmp new closed/f; ls", "closed\nnew")
}

func TestNothingFromBeforeAPowerCutIsServedOrSaved(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "for f in read opened written emptied; do echo old >$f; done")
	s.begin()
	s.sh(s.a, "cat read")
	open := []*os.File{s.open(s.a+"/opened", os.O_RDWR), s.open(s.a+"/written", os.O_RDWR), s.open(s.a+"/emptied", os.O_RDWR)}
	for _, file := range open[1:] {
		s.write(file, "job\n")
		s.must(file.Sync())
	}
	s.stopServer(syscall.SIGKILL)
	s.sh(s.Slots, "for f in slot-*; do touch -r $f time; head -c 4 /dev/zero >$f; touch -r time $f; done")
	s.PossibleLoss = "power was cut"
	s.serve()
	s.want(s.b, "cat read opened; echo again >emptied; cat emptied; echo next >next; { mv next read || rm read || echo kept; } 2>/dev/null",
		"old\nold\nagain\nkept")
	if _, err := os.ReadFile(s.b + "/written"); !errors.Is(err, syscall.EIO) {
		t.Errorf("reading what may be lost gave %v", err)
	}
	s.must(open[0].Close(), open[1].Close(), open[2].Close())
	if e := s.finish(); len(e.Failures) != 3 || !strings.Contains(e.Error, s.PossibleLoss) {
		t.Errorf("got %+v", e)
	}
	s.want(s.Central, "cat * | uniq -c | xargs", "4 old")
	s.PossibleLoss = "" // its owner has accepted the loss
	s.end(0)
	s.want(s.Central, "cat opened emptied next", "old\nagain\nnext")
}

func TestWritesThatTheBufferDroppedReplaceNothing(t *testing.T) {
	s := newSite(t)
	s.limit(s.Slots, "1m")
	s.sh(s.Central, "echo old >f; head -c 4M /dev/urandom >new")
	s.begin()
	file := s.open(s.a+"/f", os.O_RDWR)
	s.must(file.Truncate(4 << 20))
	s.writeMapped(file, s.Central+"/new", false)
	if e := s.finish(); len(e.Failures) != 1 || !strings.Contains(e.Error, "did not take all") {
		t.Errorf("got %+v", e)
	}
	s.sh(s.Central, "echo old | cmp - f")
}

func TestADroppedWriteCountsEvenIfItLeftNoTime(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "echo old >f")
	s.begin()
	s.open(s.a+"/f", os.O_RDWR)
	s.must(os.Chmod(s.Slots+"/"+s.sh(s.Slots, "ls slot-*"), cache.DamagedMode))
	if e := s.finish(); !strings.Contains(e.Error, "did not take all") {
		t.Errorf("got %+v", e)
	}
}

// beginWritingInPlace returns once a slow write-back of new has begun to change d/f, a copy of old.
// The commands in prepare must rule out its replacement by a rename.
func (s *site) beginWritingInPlace(prepare string) {
	s.sh(s.Central, "mkdir d; seq 1000 >old; seq 2 2000000 >new; cp old d/f; "+prepare)
	s.Rate = slow
	s.begin()
	s.sh(s.a, "cat $C/new >d/f")
	s.until("! cmp old d/f")
}
