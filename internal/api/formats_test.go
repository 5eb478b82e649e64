package api

import (
	"path/filepath"
	"testing"

	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "view-v1.json", "slurm-view.json", func(dir string) (any, error) { return LoadView(filepath.Join(dir, SocketName)) })
}
