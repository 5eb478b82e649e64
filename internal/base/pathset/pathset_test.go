package pathset

import (
	"fmt"
	"slices"
	"testing"
)

func TestPathsOverlap(t *testing.T) {
	reads := New([]string{"/a/in/", "/b/file"})
	for written, want := range map[string]string{"/a/in": "/a/in", "/a/in/x": "/a/in/x", "/b": "/b/file", "/a/input": "", "/b/other": "", "/c/../a/in": "/a/in"} {
		if got, found := reads.Overlap([]string{written}); got != want || found != (want != "") {
			t.Errorf("%s overlaps at %q, want %q", written, got, want)
		}
	}
	many := []string{"/few/x"}
	for i := range 2 * maxPaths {
		many = append(many, fmt.Sprint("/many/files/", i))
	}
	if got := Coarsen(many); !slices.Equal(got, []string{"/few/x", "/many/files"}) {
		t.Errorf("the long list became %.100q", got)
	}
}
