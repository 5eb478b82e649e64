package checkpoint

import (
	"testing"

	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "record-v1.json", ".dac-checkpoints/a.json", func(dir string) (any, error) {
		all, err := shelf{dir: dir}.records()
		if err != nil {
			return nil, err
		}
		return all[0], nil
	})
}
