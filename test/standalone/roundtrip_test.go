package standalone_test

import "testing"

var caseInAndOut = []string{
	"#DW stage_in type=directory source=$C/case destination=$B",
	"#DW stage_out type=directory source=$B destination=$C/case",
}

func TestTasksOfAnArrayShareADirectory(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir case; printf old | tee case/params case/notes case/r0 >case/r1")
	first, second := s.job(1, small, caseInAndOut...), s.job(2, small, caseInAndOut...)
	first.begin()
	second.begin()
	first.work("printf zero >$B/r0")
	second.work("printf one >$B/r1; printf tuned >$B/notes")
	s.sh("printf edit | tee case/params >case/notes")
	first.end()
	s.daemon.Kill()
	s.daemon.Start()
	second.end()
	s.wantFiles("case", files{"params": "edit", "notes": "edit", "notes.conflict-2": "tuned", "r0": "zero", "r1": "one"})
	s.dacctl("show", "2").Expect(0, "released", s.path("case/notes.conflict-2"))
	s.wantNothingLeft()
}

func TestBackgroundCopiesAreRemembered(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir case; printf old >case/params")
	j := s.job(1, small, caseInAndOut[1])
	j.begin()
	s.dacctl("stage", "in", "--buffer", "1", "case", ".").Expect(0)
	s.dacctl("stage", "wait", "--buffer", "1").Expect(0)
	j.work("printf one | tee $B/a >$B/b")
	s.dacctl("stage", "out", "--buffer", "1", ".", "case").Expect(0)
	s.dacctl("stage", "wait", "--buffer", "1").Expect(0)
	s.sh("printf edit | tee case/params >case/b")
	j.work("printf two | tee $B/a >$B/b")
	j.end()
	s.wantFiles("case", files{"params": "edit", "a": "two", "b": "edit", "b.conflict-1": "two"})
}

func TestLinksThatAJobMakesOutliveItsBuffer(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir case; printf mesh >case/mesh")
	j := s.job(1, small, "#DW stage_out type=directory source=$B/out destination=$C/case")
	j.begin()
	j.work(`mkdir -p $B/out/step9 $B/steps; printf 9 >$B/out/step9/f; printf r >$B/steps/r; cd $B/out
		ln -s $C/case/mesh .; ln -s $B/out/step9 latest; ln -s ../steps/r r; ln -s $(realpath $B/steps) real; ln -sr $C/case/mesh climbs`)
	j.end()
	s.wantNothingLeft()
	s.sh("cd case; test $(cat mesh latest/f r real/r climbs) = mesh9rrmesh")
}
