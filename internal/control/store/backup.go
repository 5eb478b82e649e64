package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"dataaccelerator/internal/model"
)

// restoringKey exists while the tables hold only part of a backup.
const restoringKey = "/dac/restoring"

// A Dump is every record, by key. Each is whole, however it is stored.
type Dump = map[string]json.RawMessage

// readers holds, by prefix, the check that a record can be read.
var readers = map[string]func([]byte) error{
	Buffers.prefix: Buffers.check,
	History.prefix: History.check,
	Hosts.prefix:   Hosts.check,
	Drives.prefix:  Drives.check,
	Audit.prefix:   Audit.check,
}

func (t Table[Record]) check(data []byte) error {
	_, err := t.decode(data)
	return err
}

// Dump returns the records as they were at one moment.
func (s *Store) Dump(ctx context.Context) (Dump, error) {
	snapshot := s.snapshot()
	defer snapshot.close()
	dump := Dump{}
	for prefix := range readers {
		err := snapshot.records(ctx, prefix, clientv3.GetPrefixRangeEnd(prefix), func(key string, value []byte) error {
			dump[key] = value
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return dump, nil
}

// CheckDump refuses a dump that this release could not open whole.
func CheckDump(dump Dump) error {
	for key, value := range dump {
		read := readers[key[:strings.LastIndex(key, "/")+1]]
		if read == nil {
			return fmt.Errorf("this release has no table for the record %q; run the release that wrote it", key)
		}
		if err := read(value); err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
	}
	return nil
}

// ErrNotEmpty means that a restore would replace records.
var ErrNotEmpty = errors.New("there are records already")

// Restore makes a checked dump the only records. Amend may change each
// unreleased buffer, or leave it out. After a failure it must be repeated.
func (s *Store) Restore(ctx context.Context, dump Dump, replace bool, amend func(*model.Buffer) (keep bool)) error {
	present, err := s.kv.Get(ctx, Hosts.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return fmt.Errorf("%w: %w", ErrAway, err)
	}
	if present.Count > 0 && !replace && !errors.Is(s.CheckWhole(ctx), errPartial) {
		return ErrNotEmpty
	}
	clearing := []Change{{clientv3.OpPut(restoringKey, "")}}
	for _, prefix := range append(slices.Collect(maps.Keys(readers)), partsPrefix) {
		clearing = append(clearing, Change{clientv3.OpDelete(prefix, clientv3.WithPrefix())})
	}
	var changes []Change
	for _, key := range slices.Sorted(maps.Keys(dump)) {
		id, isBuffer := strings.CutPrefix(key, Buffers.prefix)
		if !isBuffer {
			changes = append(changes, Change{clientv3.OpPut(key, string(dump[key]))})
			continue
		}
		b, err := Buffers.decode(dump[key])
		if err != nil {
			return err
		}
		if amend(b) {
			changes = append(changes, Buffers.Put(id, b))
		}
	}
	for _, stage := range [][]Change{clearing, changes, {{clientv3.OpDelete(restoringKey)}}} {
		if err := s.Commit(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

var errPartial = errors.New("a restore was cut short, so the records are not whole; run dacd restore again")

// CheckWhole refuses the records that an unfinished restore has left.
func (s *Store) CheckWhole(ctx context.Context) error {
	response, err := s.kv.Get(ctx, restoringKey)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrAway, err)
	}
	if response.Count > 0 {
		return errPartial
	}
	return nil
}
