package daemon

import (
	"path/filepath"
	"testing"

	"dataaccelerator/internal/app/config"
	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "backup-v1.json", "backup", func(dir string) (any, error) {
		backup, err := readBackup(filepath.Join(dir, "backup"))
		if err == nil {
			err = Restore(t.Context(), config.Config{StateDir: filepath.Join(dir, "state")}, filepath.Join(dir, "backup"), false)
		}
		return backup, err
	})
}
