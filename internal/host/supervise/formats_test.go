package supervise

import (
	"testing"

	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "process-v1.json", recordName, func(dir string) (any, error) { return readRecord(dir) })
}
