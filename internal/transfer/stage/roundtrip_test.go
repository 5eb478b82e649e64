package stage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// sh runs commands as the user. $B is the buffer on this host, $N the same as the job's nodes spell it, and $C central storage.
func (s *site) sh(commands string) {
	s.Helper()
	cmd := exec.Command("sh", "-exc", "umask 022; "+commands)
	cmd.Dir = s.central
	cmd.Env = append(os.Environ(), "B="+s.striped, "C="+s.central, "N="+model.MountPoint(s.dir+"/mnt", "7", "")+"/global/")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: s.user.UID, Gid: s.user.GID}}
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("%v:\n%s", err, output)
	}
}

// in and out copy a directory or a file, named relative to central storage and to the buffer.
func (s *site) in(central, inBuffer string) {
	s.Helper()
	j := s.job(false, line(model.Either, s.central+"/"+central, inBuffer))
	j.StageIn.WantMark = true
	s.succeed(j)
}

func (s *site) out(central, inBuffer string) *model.Transfer {
	s.Helper()
	return s.succeed(s.job(true, line(model.Either, s.central+"/"+central, inBuffer)))
}

func (s *site) expectConflicts(moved *model.Transfer, want ...string) {
	s.Helper()
	if int(moved.ConflictCount) != len(want) {
		s.Fatalf("the conflicts are %v, want %q", moved.Conflicts, want)
	}
	for _, name := range want {
		if !strings.Contains(fmt.Sprint(moved.Conflicts), s.central+"/"+name) {
			s.Errorf("%v does not name %s", moved.Conflicts, name)
		}
	}
}

// rewrite is a shell function that changes a file's bytes, and keeps its inode, size and mtime.
const rewrite = `rewrite() { t=$(stat -c %y "$1"); printf "$2" >"$1"; touch -d "$t" "$1"; }; `

func TestRoundTripWritesOnlyWhatTheJobChanged(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 255)
	for name, c := range map[string]struct {
		job, outside string
		want         contents
		conflicts    []string
	}{
		"an edit meanwhile":         {"printf new >r", "printf edit >p", contents{"p": "edit", "d/q": "old", "r": "new"}, nil},
		"a deletion meanwhile":      {":", "rm -r p d", contents{}, nil},
		"the job's change":          {"printf job >>p", ":", contents{"p": "oldjob", "d/q": "old"}, nil},
		"a change to a deleted one": {"printf job >d/q", "rm -r d", contents{"p": "old", "d/q": "job"}, nil},
		"both":                      {"printf job >p", "printf edit >p", contents{"p": "edit", "p.conflict-7": "job", "d/q": "old"}, []string{"p.conflict-7"}},
		"the same on both sides":    {"printf same >p", "printf same >p", contents{"p": "same", "d/q": "old"}, nil},
		"made on both sides":        {"printf job >d/r", "printf edit >d/r", contents{"p": "old", "d/q": "old", "d/r": "edit", "d/r.conflict-7": "job"}, []string{"d/r.conflict-7"}},
		"the job's, in disguise":    {"rewrite p job", ":", contents{"p": "job", "d/q": "old"}, nil},
		"both, in disguise":         {"rewrite p job", "rewrite p two", contents{"p": "two", "p.conflict-7": "job", "d/q": "old"}, []string{"p.conflict-7"}},
		"only the job's stamps":     {"touch p; chmod 600 p; ln p h; cp d/q t; mv t d/q", "printf edit >p; printf edit >d/q", contents{"p": "edit", "d/q": "edit", "h": "old"}, nil},
		"only the central stamps":   {"printf job >p; printf job >d/q", "touch p; chmod 640 p; cp d/q t; mv t d/q", contents{"p": "job", "d/q": "job"}, nil},
		"an earlier conflict copy": {"printf job >p", "printf edit >p; printf earlier >p.conflict-7",
			contents{"p": "edit", "p.conflict-7": "earlier", "p.conflict-7.2": "job", "d/q": "old"}, []string{"p.conflict-7.2"}},
		"the longest name": {"printf job >" + long, "printf edit >" + long,
			contents{"p": "old", "d/q": "old", long: "edit", long[:244] + ".conflict-7": "job"}, []string{long[:100]}},
		"kinds swapped, untouched": {":", "rm -r p d; mkdir p; printf edit >d", contents{"d": "edit"}, nil},
		"kinds swapped, changed": {"printf job >p; printf job >d/q", "rm -r p d; mkdir p; printf edit >d",
			contents{"d": "edit", "p.conflict-7": "job", "d.conflict-7/q": "job"}, []string{"p.conflict-7", "d.conflict-7"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.sh("mkdir -p case/d; printf old >case/p; printf old >case/d/q")
			s.in("case", ".")
			s.sh(rewrite + "cd $B; " + c.job + "; cd $C/case; " + c.outside)
			for i := range c.conflicts {
				c.conflicts[i] = "case/" + c.conflicts[i]
			}
			for range 2 { // a repeated stage-out changes nothing more
				s.expectConflicts(s.out("case", "."), c.conflicts...)
				s.expect(s.central+"/case", c.want)
			}
			if _, err := os.Stat(s.central + "/case/d"); len(c.want) == 0 && err == nil {
				t.Error("a deleted directory has come back")
			}
		})
	}
}

func TestUntouchedFilesAreNotEvenRewritten(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const describe = "find case -printf '%p %i %C@ %T@ %m\n'"
	s.sh("mkdir -p case/d; printf old >case/d/q; ln case/d/q case/hard; ln -s $C/case/d case/link; truncate -s 1G case/holes; " + describe + " >before")
	s.in("case", "case")
	if moved := s.out("case", "case"); moved.Files != 0 || moved.Untouched != 4 || moved.WarningCount != 0 {
		t.Errorf("moved %+v", moved)
	}
	s.sh(describe + " | cmp - before")
}

func TestEveryWayBackIsKnown(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, from, to, meanwhile, back, backTo, job string }{
		"a file":                      {":", "case/d/p", "x", ":", "x", "case/d/p", "x"},
		"a file into its directory":   {":", "case/d/p", "p", ":", "p", "case/d", "p"},
		"a file of a directory":       {":", "case", ".", ":", "d/p", "case/d/p", "d/p"},
		"a subdirectory":              {":", "case", ".", ":", "d", "case/d", "d/p"},
		"a parent":                    {":", "case/d", "d", ":", ".", "case", "d/p"},
		"in through a link":           {"ln -s case l", "l", ".", ":", ".", "case", "d/p"},
		"out through a link":          {"ln -s case l", "case", ".", ":", ".", "l", "d/p"},
		"a file through its link":     {"ln -s case/d/p l", "l", "x", ":", "x", "l", "x"},
		"a link changed meanwhile":    {"mv case v1; cp -r v1 case; ln -s v1 l", "l", ".", "ln -sfn case l", "d", "l/d", "d/p"},
		"a directory moved meanwhile": {"mv case l", "l", ".", "mv l case; ln -s case l", ".", "l", "d/p"},
		"moved within the buffer":     {":", "case", "in", "mv $B/in $B/out", "out", "case", "out/d/p"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.sh("mkdir -p case/d; printf old >case/d/p; " + c.before)
			s.in(c.from, c.to)
			s.sh(c.meanwhile + "; printf edit >case/d/p")
			s.expectConflicts(s.out(c.backTo, c.back))
			s.expect(s.central+"/case", contents{"d/p": "edit"})
			s.sh("printf job >$B/" + c.job)
			s.expectConflicts(s.out(c.backTo, c.back), "case/d/p.conflict-7")
			s.expect(s.central+"/case", contents{"d/p": "edit", "d/p.conflict-7": "job"})
		})
	}
}

func TestListLinesGoBackToo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh(`mkdir case gone; printf old | tee case/a case/b gone/c >case/d
		for f in case/a case/b case/d gone/c; do echo $C/$f '$DW_JOB_STRIPED/'$f >>in; echo '$DW_JOB_STRIPED/'$f $C/$f >>out; done`)
	s.succeed(s.job(false, line(model.List, s.central+"/in", "")))
	s.sh("printf edit | tee case/a >case/b; printf job | tee $B/case/b >$B/case/d; rm -r gone")
	s.expectConflicts(s.succeed(s.job(true, line(model.List, s.central+"/out", ""))), "case/b.conflict-7")
	s.expect(s.central+"/case", contents{"a": "edit", "b": "edit", "b.conflict-7": "job", "d": "job"})
	s.sh("test ! -e gone")
}

func TestWhatWasSavedIsTheNewBase(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	save := func(commands string, want contents, conflicts ...string) {
		t.Helper()
		s.sh(commands)
		j := s.move(true, line(model.Directory, s.central+"/out", "."))
		s.expectConflicts(s.succeed(j), conflicts...)
		s.expect(s.central+"/out", want)
	}
	save("mkdir $B/d; printf one >$B/d/r", contents{"d/r": "one"})
	save("printf two >$B/d/r", contents{"d/r": "two"})
	save("rm -r out", contents{"d/r": "two"}) // a result is never dropped for having been saved once
	save("printf edit >out/d/r", contents{"d/r": "edit"})
	save("printf six >$B/d/r", contents{"d/r": "edit", "d/r.conflict-7": "six"}, "out/d/r.conflict-7")
	save("mv out/d/r.conflict-7 out/d/r", contents{"d/r": "six"})
	save("printf ten >$B/d/r", contents{"d/r": "ten"})

	s.sh("printf fresh >out/d/r")
	j := s.move(false, line(model.Directory, s.central+"/out", "."))
	s.succeed(j)
	save(rewrite+"rewrite $B/d/r again", contents{"d/r": "again"})
}

func TestPersistentBufferRemembersAcrossJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir case; printf old | tee case/a >case/b")
	job := func(token string, out bool, path string) *model.Transfer {
		t.Helper()
		j := s.job(out, model.Stage{Type: model.Directory, Central: s.central + "/case", Buffer: model.Location{Persistent: "p", Path: path}})
		j.Token, j.Roots = token, map[string]string{"p": s.top}
		return s.succeed(j)
	}
	job("1", false, "one")
	job("2", false, "two")
	s.sh("printf one | tee $B/one/a >$B/one/b; printf two >$B/two/b")
	s.expectConflicts(job("3", true, "one"))
	s.expectConflicts(job("4", true, "two"), "case/b.conflict-4")
	s.expect(s.central+"/case", contents{"a": "one", "b": "one", "b.conflict-4": "two"})
}

func TestBufferWithoutASoundManifest(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir case; printf old >case/p")
	s.in("case", ".")
	segments, err := filepath.Glob(s.top + "/manifest/*")
	s.check(err)
	s.check(os.WriteFile(segments[0], make([]byte, 200), 0)) // as after a power cut
	s.sh("printf edit >case/p")
	moved := s.out("case", ".")
	s.expectConflicts(moved, "case/p.conflict-7")
	if moved.WarningCount != 1 {
		t.Errorf("the warnings are %v", moved.Warnings)
	}

	s.check(os.WriteFile(segments[0], []byte("dac-manifest 2\n"), 0))
	s.fail(s.job(true, line(model.Directory, s.central+"/case", ".")), "newer release")

	s.check(os.RemoveAll(s.top + "/manifest")) // without any manifest, the buffer's files replace what is there
	s.expectConflicts(s.out("case", "."))
	s.expect(s.central+"/case", contents{"p": "old", "p.conflict-7": "old"})
}

func TestPossibleLossReplacesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir case; printf old | tee case/a >case/b")
	s.in("case", ".")
	s.sh("printf edit >case/a; printf job | tee $B/b >$B/c")
	j := s.job(true, line(model.Directory, s.central+"/case", "."))
	j.StageOut.PossibleLoss = "the power was cut"
	if o := s.fail(j, `case/b" is not replaced: the power was cut`); o.Transfer.FailureCount != 1 {
		t.Errorf("moved %+v", o.Transfer)
	}
	s.expect(s.central+"/case", contents{"a": "edit", "b": "old", "c": "job"})
}

func TestDisguisedChangesWithinAWholeSecond(t *testing.T) {
	t.Parallel()
	need.Root(t)
	s := newSite(t)
	s.mountWholeSeconds("coarse")
	s.top, s.central = s.volume("coarse/job"), s.dir+"/coarse/central"
	s.striped = s.top + "/global"
	s.write(s.central+"/case/p", "old")
	j := s.move(false, line(model.Directory, s.central+"/case", "."))
	s.succeed(j)
	s.sh(rewrite + "rewrite $B/p job")
	s.expectConflicts(s.out("case", "."))
	s.sh(rewrite + "rewrite case/p two; rewrite $B/p six")
	s.expectConflicts(s.out("case", "."), "case/p.conflict-7")
	s.expect(s.central+"/case", contents{"p": "two", "p.conflict-7": "six"})
}

func TestJobsThatSaveAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	const jobs, names = 3, 30
	s := newSite(t)
	for i := range names {
		s.write(fmt.Sprint(s.central, "/case/", i), "old")
	}
	outcomes := make([]model.Outcome, jobs)
	var all []Job
	for n := range jobs {
		s.top = s.volume(fmt.Sprint("job", n))
		s.in("case", ".")
		for i := range names {
			s.write(fmt.Sprint(s.top, "/global/", i), fmt.Sprint(i, " of ", n))
			s.write(fmt.Sprint(s.top, "/global/new/", i), fmt.Sprint("new ", i, " of ", n))
		}
		j := s.job(true, line(model.Directory, s.central+"/case", "."))
		j.Token = fmt.Sprint(n)
		all = append(all, j)
	}
	var running sync.WaitGroup
	for n, j := range all {
		running.Go(func() { outcomes[n] = Run(t.Context(), j, Line{}) })
	}
	running.Wait()
	var conflicts int64
	for _, o := range outcomes {
		conflicts += o.Transfer.ConflictCount
		if o.Error != "" {
			t.Error(o.Error)
		}
	}
	if conflicts != 2*names*(jobs-1) {
		t.Errorf("%d conflicts were reported", conflicts)
	}
	s.sh(fmt.Sprintf("test $(grep -rh ' of ' case | sort -u | wc -l) = %d; test $(find case ! -type d | wc -l) = %[1]d", 2*names*jobs))
}
