package standalone_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"dataaccelerator/test/rig"
)

// copyExamples puts the examples where an ordinary user can read them.
func (h home) copyExamples() {
	must(h.t, os.CopyFS(h.path("examples"), os.DirFS(filepath.Join(rig.Root(h.t), "examples"))))
	h.sh("mkdir -p input/deep; echo needle >input/deep/a; echo hay >input/b")
}

func TestExamples(t *testing.T) {
	h := newHome(t)
	s := site{h, rig.StartStandalone(t, "--capacity", "20GiB")}
	s.copyExamples()
	scripts, err := filepath.Glob(s.path("examples/*.sh"))
	must(t, err)
	for _, script := range scripts {
		s.dacctl("check", script).Expect(0, "Accepted:")
	}

	s.dacctl("run", "examples/checksum.sh").Expect(0, "read 2 files")
	s.sh(`grep -F "$(cd input; cksum ./deep/a)" results/checksums`)

	s.dacctl("run", "examples/persistent-create.sh").Expect(0, "deep")
	s.dacctl("run", "examples/persistent-use.sh", "needle").Expect(0)
	s.sh(`test "$(cat matches)" = ./deep/a:needle`)
	s.dacctl("run", "examples/persistent-destroy.sh").Expect(0, "destroyed")

	run := s.dacctl("run", "examples/checkpoint.sh")
	run.AwaitOutput("step 1")
	run.Signal(syscall.SIGINT)
	run.Expect(0)
	s.sh("test $(cat checkpoint.run-*) -ge 1")

	if left := s.list(); len(left) > 0 {
		t.Errorf("buffers are left: %+v", left)
	}
}

func TestDemoLeavesNothingBehind(t *testing.T) {
	h := newHome(t)
	h.copyExamples()
	h.sh("mkdir 'tmp dir'; chmod -R a-w input") // read-only, like a toolchain in Go's module cache
	h.shell("sh examples/demo.sh "+rig.Binaries(t)+" input", "TMPDIR="+h.path("tmp dir")).
		Expect(0, "2 files, 11B were fetched", "a hit", "stage-out: 2 files", "All 2 checksums match")
	h.sh("rmdir 'tmp dir'")
	if left := processes(t, func(_ procfs.ProcStat, argv []string) bool {
		return slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, h.central) })
	}); len(left) > 0 {
		t.Errorf("processes are left: %v", left)
	}
}
