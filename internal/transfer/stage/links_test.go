package stage

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"dataaccelerator/internal/model"
)

// erase leaves only central storage, as the end of a job does.
func (s *site) erase() { s.check(os.RemoveAll(s.top)) }

func TestALinkNeverReplacesWhatItLeadsTo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh(`mkdir -p case/tables/sub; cd case; for f in mesh chained a b tables/sub/t; do printf $f >$f; done; ln -s tables way
		ln -s $C/case/mesh $C/case/tables $B/; ln -s $C/case/chained $B/first; ln -s first $B/chained
		ln -s $C/case/way/sub $B/way; ln -s $C/case/b $B/a; ln -s $C/case/a $B/b`)
	s.out("case", ".")
	s.out("case/mesh", "mesh")
	s.out("case/tables", "tables")
	s.erase()
	s.sh(`cd case; test ! -L mesh; test ! -L tables; test $(cat mesh chained first way/sub/t) = meshchainedchainedtables/sub/t; cmp a b`)
}

func TestLinksWorkAfterAStageOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mkdir(s.top + "/private/n1")
	shared := s.volume("shared")
	s.write(shared+"/global/ref", "ref")
	s.write(s.top+"/private/n1/log", "log")
	s.sh(`printf mesh >mesh; cd $B; mkdir -p out/step9 out/sub steps/dir; printf 9 >out/step9/f; printf r >steps/r; printf d >steps/dir/d
		ln -s $C/mesh relay; ln -s /only/on/nodes far; ln -s ../r steps/dir/r; ln -s ${N}out/step9 steps/dir/back; ln -s ${N}steps/dir/d steps/dir/own; cd out
		ln -s ${N}/out/step9 latest; ln -s ../latest sub/up; ln -s ../../out/step9/f sub/around; ln -s ../steps/r r; ln -s ${N}steps/dir dir
		ln -s $C/mesh mesh; ln -s ../relay relayed; ln -s ../far far; ln -s ../nowhere dangling; ln -s loop loop; ln -s ${N}out/circle circle
		ln -s ${N%_job/*}_persistent_shared/global/ref ref; ln -s ${N%/global/}_private/log log`)
	j := s.job(true, line(model.Directory, s.central+"/deep/out", "out"))
	j.Roots["shared"] = shared
	s.succeed(j)
	s.out("deep/by-link", "out/latest")
	s.erase()
	s.check(os.RemoveAll(shared))
	s.sh(`mv deep moved; test $(cat moved/by-link/f) = 9; cd moved/out
		test $(cat latest/f sub/up/f sub/around r dir/d dir/r dir/back/f dir/own mesh relayed ref log) = 999rdr9dmeshmeshreflog
		test "$(readlink latest sub/up dir/own mesh relayed far dangling loop | xargs)" = "step9 ../latest d $C/mesh $C/mesh /only/on/nodes ../nowhere loop"
		test ! -L r; test ! -L dir; test -L dir/back; test -L circle`)
}

func TestARelativeLinkOutOfTheBufferIsReadAsOnTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("printf mesh >mesh; ln -s ../../../central/mesh $B/mesh") // from mnt/7_job/global
	s.out("out", ".")
	s.erase()
	s.sh("test $(cat out/mesh) = mesh")
}

func TestLinksToAParentEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh(`cd $B; mkdir out a b; printf f >f; printf g >out/g; ln -s .. out/up; ln -s ../b a/b; ln -s ../a b/a; printf b >b/f; ln -s ../a out/a; ln -s ../.. out/top`)
	for range 2 {
		if moved := s.out("out", "out"); !strings.Contains(fmt.Sprint(moved.Warnings), "$DW_JOB_STRIPED/out/top") {
			t.Errorf("the warnings are %v", moved.Warnings)
		}
	}
	s.erase()
	s.sh("cd out; test $(cat up/f up/out/g up/out/up/f a/b/a/b/f) = fgfb; test -L up/out")
}

func TestLinksWorkAfterAStageIn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh(`mkdir -p case/d shared; printf in >case/d/f; printf out >shared/f; ln -s case alias; ln -s shared current; cd case
		ln -s $C/case/d/f absolute; ln -s $C/alias/d spelt; ln -s ../current/f outside; ln -s $C/shared there; ln -s ../absolute d/up`)
	s.in("case", "in")
	s.sh(`cd $B/in; printf job >d/f; test $(cat absolute spelt/f d/up outside there/f) = jobjobjoboutout
		test "$(readlink absolute outside there | xargs)" = "d/f $C/current/f $C/shared"; ln -sfn d there`)
	s.sh("ln -sfn elsewhere case/spelt")
	s.expectConflicts(s.out("case/d", "in/d")) // d/up leaves this tree, but goes back as it came
	s.expectConflicts(s.out("case", "in"))
	s.sh(`cd case; test "$(readlink absolute outside spelt there d/up | xargs)" = "$C/case/d/f ../current/f elsewhere d ../absolute"`)
}

func TestAStageInDoesNotWriteThroughALinkOutOfTheBuffer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir -p case shared more/data; printf old >shared/f; printf new >more/data/f; ln -s ../shared case/data")
	s.in("case", ".")
	s.fail(s.job(false, line(model.Directory, s.central+"/more", ".")), "leads out of the buffer")
	s.fail(s.job(false, line(model.File, s.central+"/more/data/f", "data/f")), "leads out of the buffer")
	s.expect(s.central+"/shared", contents{"f": "old"})
}

func TestADirectoryInThePlaceOfALink(t *testing.T) {
	t.Parallel()
	const own, linked = "rm mesh; mkdir mesh; printf job >mesh/m", "mkdir ../new; printf job >../new/m; ln -sfn ../new mesh"
	for name, c := range map[string]struct{ job, outside, saved string }{
		"the job's own":               {own, ":", "mesh"},
		"the job's own, relinked":     {own, "ln -sfn ../other case/mesh", "mesh.conflict-7"},
		"a link's data":               {linked, ":", "mesh"},
		"a link's data, and relinked": {linked, "ln -sfn ../other case/mesh", "mesh.conflict-7"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.sh("mkdir case shared other; printf old | tee shared/m >other/m; ln -s ../shared case/mesh")
			s.in("case", "case")
			s.sh(c.outside + "; cd $B/case; " + c.job)
			var conflicts []string
			if c.saved != "mesh" {
				conflicts = []string{"case/" + c.saved}
			}
			for range 2 {
				s.expectConflicts(s.out("case", "case"), conflicts...)
				s.expect(s.central, contents{"shared/m": "old", "other/m": "old", "case/" + c.saved + "/m": "job"})
			}
		})
	}
}

func TestAFileInThePlaceOfALinkToADirectory(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir -p case/d; printf old >case/d/f; ln -s d case/l")
	s.in("case", ".")
	s.sh("rm $B/l; printf job >$B/l")
	s.expectConflicts(s.out("case", "."))
	s.expect(s.central+"/case", contents{"d/f": "old", "l": "job"})
}
