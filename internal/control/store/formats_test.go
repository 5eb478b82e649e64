package store

import (
	"os"
	"path/filepath"
	"testing"

	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	s := start(t, Embedded{})
	for name, read := range map[string]func(string) (any, error){
		"buffer": reader(t, s, Buffers), "job": reader(t, s, Buffers), "history": reader(t, s, History),
		"host": reader(t, s, Hosts), "drive": reader(t, s, Drives), "event": reader(t, s, Audit),
	} {
		fixture.Check(t, name+"-v1.json", "value", read)
	}
}

func reader[Record any](t *testing.T, s *Store, table Table[Record]) func(string) (any, error) {
	return func(dir string) (any, error) {
		value, err := os.ReadFile(filepath.Join(dir, "value"))
		must(t, err)
		_, err = s.kv.Put(t.Context(), table.prefix+"a", string(value))
		must(t, err)
		records, err := table.Load(t.Context(), s)
		if err != nil {
			return nil, err
		}
		return records[0], nil
	}
}
