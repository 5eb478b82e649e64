package stage

import (
	"archive/tar"
	"testing"

	"dataaccelerator/internal/model"
)

// keptJob stages the central x.tar to or from x in the persistent buffer "kept".
func (s *site) keptJob(out bool) Job {
	stage := s.archive("x.tar", "x")
	stage.Buffer.Persistent = "kept"
	j := s.job(out, stage)
	j.Roots["kept"] = s.volume("kept")
	return j
}

func (s *site) expectUntouched(j Job) {
	s.Helper()
	if moved := s.succeed(j); moved.Untouched != 1 || moved.Files != 0 {
		s.Errorf("moved %+v", moved)
	}
}

func plainMember(name string) member { return member{tar.TypeReg, name, 0o644, name} }

func TestARefusedArchiveIsNotReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(s.central+"/x.tar", s.tarOf(plainMember("f")))
	refused := s.keptJob(false)
	refused.Capacities = map[string]model.Size{"kept": model.KiB}
	s.fail(refused, "capacity")
	s.write(s.dir+"/kept/global/x/new", "new")
	s.succeed(s.keptJob(true))
	s.expectArchive("x.tar", contents{"f": "f"})
	s.expectArchive("x.tar.conflict-7", contents{"new": "new"})

	s.sh("rm ../kept/global/x/new")
	s.succeed(s.keptJob(false))
	s.fail(refused, "capacity")
	s.expectUntouched(s.keptJob(true))
}

func TestAnEmptyArchiveSavesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	j := s.keptJob(true)
	j.StageOut.WantLeftovers = true
	s.mkdir(s.dir + "/kept/global/x/empty")
	s.write(s.striped+"/result", "r")
	for range 2 { // a retry finds the archive saved
		s.fail(j, "none of it")
	}
	s.write(s.dir+"/kept/global/x/f", "f")
	for range 2 {
		s.succeed(j)
	}
}

func TestMembersOfAnEarlierVersionAreNoChange(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(s.central+"/x.tar", s.tarOf(plainMember("f"), plainMember("removed")))
	s.succeed(s.keptJob(false))
	s.write(s.central+"/x.tar", s.tarOf(plainMember("f")))
	for range 2 {
		s.succeed(s.keptJob(false))
		s.expectUntouched(s.keptJob(true))
	}
	s.expectArchive("x.tar", contents{"f": "f"})
	s.write(s.dir+"/kept/global/x/f", "new")
	s.succeed(s.keptJob(true))
	s.expectArchive("x.tar", contents{"f": "new", "removed": "removed"})
}

func TestAnotherUnpackingDoesNotHideUnsavedResults(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(s.central+"/x.tar", s.tarOf(plainMember("f")))
	s.succeed(s.keptJob(false))
	s.write(s.dir+"/kept/global/x/f", "overwritten by the next stage-in")
	s.succeed(s.keptJob(false))
	s.expectUntouched(s.keptJob(true))

	s.write(s.dir+"/kept/global/x/result", "r")
	for range 2 {
		s.succeed(s.keptJob(false))
	}
	s.succeed(s.keptJob(true))
	s.expectArchive("x.tar", contents{"f": "f"})
	s.expectArchive("x.tar.conflict-7", contents{"f": "f", "result": "r"})
}

func TestWhatAnotherLineBringsIsNoChangeToAnArchive(t *testing.T) {
	for name, c := range map[string]struct {
		kind                    model.StageType
		source, to, data, saved string
	}{
		"linked file":      {model.File, "m/cells", "mesh", "mesh", "mesh"},
		"linked directory": {model.Directory, "m", "mesh", "mesh/cells", "mesh/cells"},
		"linked archive":   {model.Archive, "m.tar", "mesh", "mesh/cells", "mesh/cells"},
		"file inside":      {model.File, "m/cells", "x/cells", "x/cells", "cells"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.write(s.central+"/x.tar", s.tarOf(plainMember("f"), member{tar.TypeSymlink, "mesh", 0o777, "../mesh"}))
			s.write(s.central+"/m.tar", s.tarOf(plainMember("cells")))
			s.write(s.central+"/m/cells", "cells")
			in := s.job(false, s.archive("x.tar", "x"), line(c.kind, s.central+"/"+c.source, c.to))
			in.StageIn.WantMark = true
			for range 2 { // a retry finds the directory full
				s.succeed(in)
				s.expectUntouched(s.job(true, s.archive("x.tar", "x")))
			}
			s.write(s.striped+"/"+c.data, "refined")
			s.succeed(s.job(true, s.archive("x.tar", "x")))
			s.expectArchive("x.tar", contents{"f": "f", c.saved: "refined"})
		})
	}
}
