package lab

import (
	"testing"

	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "daclab-v1.json", recordName, func(dir string) (any, error) {
		l := &Lab{dir: dir}
		err := l.load()
		return l.Spec, err
	})
}
