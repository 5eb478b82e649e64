package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/base/chart"
	"dataaccelerator/test/fixture"
)

func fioAs(result func(fioTotal, string) Result) func([]byte) ([]Result, error) {
	return func(output []byte) ([]Result, error) {
		var total fioTotal
		err := total.add(output)
		return []Result{result(total, "all")}, err
	}
}

// The recordings are from the lab, on MooseFS.
var recordings = map[string]struct {
	parse func([]byte) ([]Result, error)
	want  string
}{
	"fio-write": {fioAs(fioTotal.bandwidth), "all 47 MB/s"},
	"fio-stat":  {fioAs(fioTotal.rate), "all 3030 operations/s"},
	"iozone-sequential": {
		func(o []byte) ([]Result, error) { return parseIozone(o, "initial writers", "readers") },
		"write 90.2 MB/s, read 108 MB/s",
	},
	"iozone-random": {
		func(o []byte) ([]Result, error) { return parseIozone(o, "random writers", "random readers") },
		"write 3704 operations/s, read 3419 operations/s",
	},
	"ior":    {parseIOR, "write 99.6 MB/s, read 109 MB/s"},
	"mdtest": {parseMdtest, "create 1886 operations/s, stat 6807 operations/s, read 2826 operations/s, remove 2644 operations/s"},
	// io500 prints the same score, and its own verdict must count.
	"io500": {
		func(o []byte) ([]Result, error) { return parseIO500(o, false) },
		"bandwidth 0.0524 GiB/s invalid, metadata 1.76 kIOPS invalid, score 0.303  invalid",
	},
}

func recording(t testing.TB, name string) []byte {
	output, err := os.ReadFile(filepath.Join("testdata", name+".txt"))
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestRealToolsOutput(t *testing.T) {
	for name, r := range recordings {
		output := recording(t, name)
		results, err := r.parse(output)
		var got []string
		for _, x := range results {
			got = append(got, fmt.Sprint(x.Operation, " ", chart.Number(x.Value), " ", x.Unit, map[bool]string{true: " invalid"}[x.Invalid]))
		}
		if err != nil || !strings.HasSuffix(strings.Join(got, ", "), r.want) {
			t.Errorf("%s gave %q, %v", name, got, err)
		}
		if _, err := r.parse(output[:len(output)/3]); err == nil {
			t.Errorf("a third of %s was accepted", name)
		}
	}
}

func FuzzToolsOutput(f *testing.F) {
	for name := range recordings {
		f.Add(recording(f, name))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		for name, r := range recordings {
			if results, err := r.parse(output); err == nil && len(results) == 0 {
				t.Errorf("%s gave neither a result nor an error", name)
			}
		}
	})
}

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "report-v1.json", "report", func(dir string) (any, error) { return Load(filepath.Join(dir, "report")) })
}
