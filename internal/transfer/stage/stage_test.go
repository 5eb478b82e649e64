package stage

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

type contents = map[string]string

func TestFilesGoInAndOutAsTheUser(t *testing.T) {
	s := newSite(t)
	s.write(s.central+"/in/a/one", "1")
	s.write(s.central+"/two", "22")
	moved := s.succeed(s.job(false, line(model.Directory, s.central+"/in", "."), line(model.File, s.central+"/two", "new/2")))
	if moved.Files != 2 || moved.Bytes != 3 {
		t.Errorf("moved %+v", moved)
	}
	s.succeed(s.job(true, line(model.Directory, s.central+"/out/deep", ".")))
	s.expect(s.central+"/out/deep", contents{"a/one": "1", "new/2": "22"})
	var st syscall.Stat_t
	s.check(syscall.Stat(s.central+"/out/deep/new/2", &st))
	if st.Uid != s.user.UID || st.Gid != s.user.GID {
		t.Errorf("the copy belongs to %d:%d", st.Uid, st.Gid)
	}
}

func TestUserHasNoneOfRootsRights(t *testing.T) {
	need.Root(t)
	s := newSite(t)
	s.check(os.WriteFile(s.central+"/secret", []byte("x"), 0o640))
	s.check(os.WriteFile(s.central+"/list", []byte("hidden words\n"), 0o640))
	s.write(s.central+"/good", "g")
	o := s.fail(s.job(false,
		line(model.File, s.central+"/secret", "secret"),
		line(model.List, s.central+"/list", ""),
		line(model.File, s.central+"/good", "good"),
	), s.central+"/list: permission denied")
	if o.Transfer.FailureCount != 2 || strings.Contains(fmt.Sprint(o.Transfer), "hidden") {
		t.Errorf("got %+v", o.Transfer)
	}
	s.expect(s.striped, contents{"good": "g"})
}

func TestSupplementaryGroupsOpenSharedFiles(t *testing.T) {
	need.Root(t)
	s := newSite(t)
	s.check(os.WriteFile(s.central+"/shared", []byte("x"), 0o640))
	s.check(os.Chown(s.central+"/shared", 0, project))
	j := s.job(false, line(model.File, s.central+"/shared", "shared"))
	s.fail(j, "permission denied")
	w, err := start(j)
	s.check(err)
	go w.sendInput(order{j, identity{User: s.user, Groups: []uint32{s.user.GID, project}}}, Line{}, t.Context().Done())
	if o := w.supervise(t.Context(), j.StallLimit, Line{}); o.Error != "" {
		t.Fatal(o.Error)
	}
	s.expect(s.striped, contents{"shared": "x"})
}

func TestMarkOnAFileSystemOfWholeSeconds(t *testing.T) {
	need.Root(t)
	s := newSite(t)
	s.mountWholeSeconds("coarse")
	s.top = s.volume("coarse/job")
	s.write(s.central+"/f", "1")
	in := s.job(false, line(model.File, s.central+"/f", "f"))
	in.StageIn.WantMark = true
	out := s.job(true, line(model.File, s.central+"/result", "result"))
	out.StageOut.Mark = s.succeed(in).Mark
	if out.StageOut.Mark.Nanosecond() != 0 || !s.fail(out).Transfer.Unchanged {
		t.Errorf("an untouched buffer counts as changed, with mark %v", out.StageOut.Mark)
	}
	s.write(s.top+"/global/f", "2")
	if s.fail(out).Transfer.Unchanged {
		t.Error("a write just after the mark was missed")
	}
}

func TestMissingSourceIsNamedByItsVariable(t *testing.T) {
	s := newSite(t)
	s.write(s.striped+"/good", "g")
	o := s.fail(s.job(true, line(model.File, s.central+"/absent", "absent"), line(model.File, s.central+"/good", "good")), "$DW_JOB_STRIPED/absent")
	if text := fmt.Sprint(o.Error, o.Transfer); strings.Contains(text, s.top) {
		t.Errorf("the server's path shows in %s", text)
	}
	s.expect(s.central, contents{"good": "g"})
}

func TestBadListsAndLinesDoNotStopTheRest(t *testing.T) {
	s := newSite(t)
	s.write(s.central+"/a b", "ab")
	s.write(s.central+"/tree/leaf", "leaf")
	s.write(s.central+"/list", strings.ReplaceAll("\ufeff# inputs\r\n"+
		"\"@/a b\"\t$DW_JOB_STRIPED/renamed\r\n\r\n"+
		"@/tree\r\n"+
		"'@/a b' $DW_JOB_STRIPED/into/\r\n"+
		"@/tree $DW_PERSISTENT_STRIPED_other/x\r\n"+
		"@/tree $DW_PERSISTENT_STRIPED_shared/x/ # contents", "@", s.central))
	s.check(syscall.Mkfifo(s.central+"/pipe", 0o644))
	s.give(s.central + "/pipe")
	j := s.job(false, line(model.List, s.central+"/list", ""), line(model.List, s.central+"/pipe", ""), line(model.List, s.central+"/absent", ""))
	j.Roots["shared"] = s.volume("shared")
	o := s.fail(j, "list: line 4", "and 3 more")
	if o.Transfer.FailureCount != 4 || !strings.Contains(o.Transfer.Failures[1].Reason, "persistentdw name=other") {
		t.Errorf("got %+v", o.Transfer)
	}
	s.expect(s.striped, contents{"renamed": "ab", "into/a b": "ab"})
	s.expect(j.Roots["shared"]+"/global", contents{"x/leaf": "leaf"})

	s.write(s.central+"/list", "$DW_JOB_STRIPED/renamed "+s.central+"/out/\n")
	s.succeed(s.job(true, line(model.List, s.central+"/list", "")))
	s.expect(s.central+"/out", contents{"renamed": "ab"})
}

func TestReportIsSmallAndPrintable(t *testing.T) {
	need.Patience(t)
	s := newSite(t)
	s.write(s.central+"/list", strings.Repeat("/absent/"+strings.Repeat("long/", 500)+"x $DW_JOB_STRIPED/x\nbad\n", 300))
	o := s.fail(s.job(false, line(model.List, s.central+"/\x1b[2J\n", ""), line(model.List, s.central+"/list", "")), `\x1b[2J\n`)
	stored, err := json.Marshal(o)
	s.check(err)
	if o.Transfer.FailureCount != 601 || len(o.Transfer.Failures) != model.MaxListed || len(stored) > 128<<10 {
		t.Errorf("%d failures, %d listed, in %d bytes", o.Transfer.FailureCount, len(o.Transfer.Failures), len(stored))
	}
}

func TestAbsentVolumeIsNotMadeUp(t *testing.T) {
	s := newSite(t)
	s.write(s.central+"/f", "f")
	j := s.job(false, line(model.File, s.central+"/f", "f"))
	j.Roots[""] = s.central + "/unmounted"
	s.fail(j, "not available on this host")
	s.expect(s.central, contents{"f": "f"})
}

func TestNothingIsSavedIntoTheDoomedBuffer(t *testing.T) {
	s := newSite(t)
	s.write(s.striped+"/f", "f")
	s.check(os.Symlink(s.striped, s.central+"/link"))
	s.fail(s.job(true, line(model.File, s.central+"/link/copy", "f")), "will be erased")
	s.fail(s.rescue(s.striped+"/rescued"), "will be erased")
	s.expect(s.striped, contents{"f": "f"})
}

func TestCentralRootsConfinePaths(t *testing.T) {
	s := newSite(t)
	s.mountCentral()
	outside := s.central + "-not"
	s.mkdir(outside)
	s.write(s.striped+"/f", "f")
	s.write(s.central+"/old", "old")
	s.write(s.central+"/list", "$DW_JOB_STRIPED/f "+outside+"/f\n")
	s.check(os.Symlink(outside, s.central+"/link"))
	s.check(os.Symlink(outside+"/new", s.central+"/dangling"))
	s.check(os.Symlink(s.central+"/old", outside+"/replaced"))
	s.check(os.Symlink(s.central, outside+"/home"))
	s.check(os.Symlink(outside, s.striped+"/exit"))
	s.write(s.striped+"/tree/a/b/f", "f")
	s.mkdir(s.central + "/tree/a")
	s.check(os.Symlink(outside, s.central+"/tree/a/b"))
	confined := func(out bool, stage model.Stage) Job {
		j := s.job(out, stage)
		j.CentralRoots = []string{"/absent", s.central}
		return j
	}
	for _, j := range []Job{
		confined(true, line(model.File, outside+"/f", "f")),
		confined(true, line(model.File, s.central+"/link/f", "f")),
		confined(true, line(model.File, s.central+"/link/../f", "f")),
		confined(true, line(model.Directory, s.central+"/dangling", ".")),
		confined(true, line(model.File, outside+"/replaced", "f")),
		confined(true, line(model.Directory, s.central+"/tree", "tree")),
		confined(true, line(model.List, s.central+"/list", "")),
		confined(false, line(model.File, s.central+"/old", "exit/f")),
	} {
		if s.fail(j, "not on central storage").Outage {
			t.Errorf("%+v%+v counts as an outage", j.StageIn, j.StageOut)
		}
	}
	s.expect(outside, contents{})

	j := confined(true, line(model.File, outside+"/home/saved/f", "f"))
	s.succeed(j)
	s.expect(s.central+"/saved", contents{"f": "f"})
	j.Owner = model.User{}
	s.fail(j, "nothing is staged as root")
}

func TestUnmountedRootIsAnOutageAndNothingIsWritten(t *testing.T) {
	s := newSite(t)
	s.mountCentral()
	s.write(s.striped+"/f", "f")
	// Only root may write in /etc, which stands for a mount point with nothing on it.
	for _, root := range []string{"/etc", s.dir + "/absent"} {
		j := s.job(true, line(model.File, s.central+"/f", "f"), line(model.File, root+"/f", "f"))
		j.CentralRoots = []string{s.central, root}
		if !s.fail(j, root, "mount it").Outage {
			t.Errorf("%s is no outage", root)
		}
	}
	s.expect(s.central, contents{})
}

func TestUnchangedSeesEveryKindOfWrite(t *testing.T) {
	for name, change := range map[string]func(*site){
		"nothing":       func(s *site) { s.mkdir(s.top + "/private/n1") },
		"new file":      func(s *site) { s.write(s.striped+"/new", "") },
		"removal":       func(s *site) { s.check(os.Remove(s.striped + "/d/f")) },
		"private file":  func(s *site) { s.write(s.top+"/private/n1/f", "") },
		"closed parent": func(s *site) { s.check(os.Chmod(s.top+"/private", 0o111)) },
		"rewrite with the old time": func(s *site) {
			info, err := os.Stat(s.striped + "/d/f")
			s.check(err)
			s.check(os.WriteFile(s.striped+"/d/f", []byte("2"), 0))
			s.check(os.Chtimes(s.striped+"/d/f", time.Time{}, info.ModTime()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write(s.central+"/in/d/f", "1")
			in := s.job(false, line(model.Directory, s.central+"/in", "."))
			in.StageIn.WantMark = true
			out := s.job(true, line(model.File, s.central+"/result", "result"))
			if s.fail(out).Transfer.Unchanged {
				t.Error("unchanged without a mark")
			}
			out.StageOut.Mark = s.succeed(in).Mark
			change(s)
			if got := s.fail(out).Transfer.Unchanged; got != (name == "nothing") {
				t.Errorf("unchanged is %v, with mark %v", got, out.StageOut.Mark)
			}
		})
	}
}

func TestJobWithNoVolumeIsUnchanged(t *testing.T) {
	s := newSite(t)
	j := s.job(false)
	j.Roots = map[string]string{"shared": s.top}
	j.StageIn.WantMark = true
	j.StagingPayload = protocol.StagingPayload{StageOut: &protocol.StageOut{Mark: s.succeed(j).Mark}}
	j.StageOut.Stages = []model.Stage{{Type: model.File, Central: s.central + "/f", Buffer: model.Location{Persistent: "shared", Path: "f"}}}
	if !s.fail(j, "$DW_PERSISTENT_STRIPED_shared/f").Transfer.Unchanged {
		t.Error("counts as changed")
	}
}

func TestRescueTakesEverything(t *testing.T) {
	s := newSite(t)
	s.write(s.striped+"/locked/f", "f")
	s.write(s.top+"/private/n1/log", "one")
	s.mkdir(s.top + "/private/n2")
	for _, path := range []string{s.striped + "/locked/f", s.striped + "/locked", s.striped, s.top + "/private/n1"} {
		s.check(os.Chmod(path, 0))
	}
	s.succeed(s.rescue(s.central + "/first"))
	s.expect(s.central+"/first", contents{"locked/f": "f", "private/n1/log": "one"})
	if _, err := os.Stat(s.central + "/first/private/n2"); err == nil {
		t.Error("an empty private directory was copied")
	}

	s.write(s.striped+"/private/n1/log", "shared")
	s.succeed(s.rescue(s.central + "/second"))
	s.expect(s.central+"/second", contents{"locked/f": "f", "private/n1/log": "shared", "private.1/n1/log": "one"})
}

func TestRetrySkipsWhatIsFinishedAndSparesLaterOutput(t *testing.T) {
	s := newSite(t)
	s.write(s.striped+"/a", "a")
	j := s.job(true, line(model.File, s.central+"/a", "a"), line(model.File, s.central+"/b", "b"))
	s.fail(j, "$DW_JOB_STRIPED/b")
	s.write(s.striped+"/b", "b")
	if moved := s.succeed(j); moved.Resumed != 1 || moved.Files != 2 {
		t.Errorf("moved %+v", moved)
	}

	s.write(s.striped+"/c", "c")
	s.write(s.central+"/c", "later")
	j = s.job(true, line(model.File, s.central+"/c", "c"))
	j.StageOut.SpareAfter = time.Now().Add(-time.Hour)
	s.fail(j)
	s.expect(s.central, contents{"a": "a", "b": "b", "c": "later"})
}
