// Package store keeps versioned records in etcd.
package store

import (
	"context"
	"encoding/json"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"dataaccelerator/internal/buffer"
)

// Transactions stay below etcd's default limits of 128 operations and 1.5 MiB.
const (
	maxOperations = 100
	maxBytes      = 1 << 20
	pageSize      = 500
)

// A Table holds records of one type, in one format.
type Table[Record any] struct {
	prefix  string
	version int
}

// The tables. A released buffer moves from Buffers to History.
var (
	Buffers = Table[buffer.Buffer]{"/dac/buffers/", 1}
	History = Table[buffer.Buffer]{"/dac/history/", 1}
	Hosts   = Table[buffer.Host]{"/dac/hosts/", 1}
	Drives  = Table[buffer.Drive]{"/dac/drives/", 1}
)

type envelope struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
}

// A Store reads and writes tables. It is safe for concurrent use.
type Store struct {
	kv clientv3.KV
	// fence is what must hold for a write to be made; lost hears when it does not.
	fence []clientv3.Cmp
	lost  func(error)
}

// New returns a store on an etcd client.
func New(kv clientv3.KV) *Store { return &Store{kv: kv} }

// Load returns every record. It refuses a format that it does not know, so
// that an older release never rewrites a newer one's records.
func (t Table[Record]) Load(ctx context.Context, s *Store) ([]*Record, error) {
	var records []*Record
	for from := t.prefix; ; {
		page, err := s.kv.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(t.prefix)), clientv3.WithLimit(pageSize))
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", t.prefix, err)
		}
		for _, kv := range page.Kvs {
			record, err := t.decode(kv.Value)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", kv.Key, err)
			}
			records = append(records, record)
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return records, nil
		}
	}
}

func (t Table[Record]) decode(data []byte) (*Record, error) {
	var e envelope
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, err
	}
	if e.Version != t.version {
		return nil, fmt.Errorf("it has format %d and this release reads %d; run the release that wrote it", e.Version, t.version)
	}
	record := new(Record)
	return record, json.Unmarshal(e.Record, record)
}

// A Change is some writes that take effect together.
type Change []clientv3.Op

// Put returns the change that stores record, as it is now, under key.
func (t Table[Record]) Put(key string, record *Record) Change {
	return Change{clientv3.OpPut(t.prefix+key, string(encode(envelope{t.version, encode(record)})))}
}

// Delete returns the change that removes key.
func (t Table[Record]) Delete(key string) Change { return Change{clientv3.OpDelete(t.prefix + key)} }

// Clone returns a copy of record that shares no memory with it.
func Clone[Record any](record *Record) *Record {
	clone := new(Record)
	if err := json.Unmarshal(encode(record), clone); err != nil {
		panic(fmt.Sprintf("a %T does not survive storage: %v", record, err))
	}
	return clone
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("a %T cannot be stored: %v", value, err))
	}
	return data
}

// Commit makes the changes durable, in order, in as few transactions as fit.
// After an error some may have been made; it is safe to commit them again.
// No key may occur twice.
func (s *Store) Commit(ctx context.Context, changes []Change) error {
	for len(changes) > 0 {
		var operations []clientv3.Op
		for size := 0; len(changes) > 0; changes = changes[1:] {
			for _, op := range changes[0] {
				size += len(op.KeyBytes()) + len(op.ValueBytes())
			}
			if len(operations) > 0 && (size > maxBytes || len(operations)+len(changes[0]) > maxOperations) {
				break
			}
			operations = append(operations, changes[0]...)
		}
		response, err := s.kv.Txn(ctx).If(s.fence...).Then(operations...).Commit()
		if err != nil {
			return fmt.Errorf("write to etcd: %w", err)
		}
		if !response.Succeeded {
			s.lost(ErrLockLost)
			return ErrLockLost
		}
	}
	return nil
}
