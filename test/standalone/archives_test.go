package standalone_test

import (
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

func TestAJobUnpacksItsInputAndPacksItsResults(t *testing.T) {
	need.Program(t, "zstd", "zstd")
	s := newSite(t)
	s.sh("mkdir case; printf mesh >case/mesh; tar -C case --zstd -cf case.tar.zst .")
	j := s.job(1, small,
		"#DW stage_in type=archive source=$C/case.tar.zst destination=$B/case",
		"#DW stage_out type=archive source=$B/results destination=$C/out/results.tar.gz")
	j.begin()
	j.work("mkdir -p $B/results/step; cp $B/case/mesh $B/results/step/copy; ln -s $B/case/mesh $B/results/input")
	j.end()
	s.sh("test $(ls -A out) = results.tar.gz; mkdir unpacked; tar -C unpacked -xf out/results.tar.gz")
	s.wantFiles("unpacked", files{"step/copy": "mesh", "input": "mesh"})

	// A directory's file system has room for far more than the buffer was given.
	s.sh("truncate -s 80M case/large; tar -C case --zstd -cf case.tar.zst .; rm case/large")
	j = s.job(2, 64*model.MiB, "#DW stage_in type=archive source=$C/case.tar.zst destination=$B")
	j.do("setup")
	j.call("data_in").Expect(1, "expands past the buffer", "capacity=")
	j.call("teardown", "--hurry").Expect(0)
	s.wantNothingLeft()

	s.sh("truncate -s 65M large.tar")
	script := s.script("large.sh", "#DW jobdw capacity=64MiB", "#DW stage_in type=archive source=$C/large.tar destination=$B")
	s.dacctl("check", script).Expect(0, "before it is unpacked")
}
