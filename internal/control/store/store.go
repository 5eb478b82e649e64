// Package store keeps versioned records in etcd.
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"dataaccelerator/internal/model"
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
	Buffers = Table[model.Buffer]{"/dac/buffers/", 1}
	History = Table[model.Buffer]{"/dac/history/", 1}
	Hosts   = Table[model.Host]{"/dac/hosts/", 1}
	Drives  = Table[model.Drive]{"/dac/drives/", 1}
	Audit   = Table[model.Event]{"/dac/audit/", 1}
)

type envelope struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
}

// A Store reads and writes tables. It is safe for concurrent use.
type Store struct {
	kv clientv3.KV
	// term, if set, is the right to write, on which each transaction depends.
	term *Term
}

// ErrAway marks a failure of etcd itself, which may pass.
var ErrAway = errors.New("etcd does not answer")

// Load returns every record. It refuses a format that it does not know, so
// that an older release never rewrites a newer one's records.
func (t Table[Record]) Load(ctx context.Context, s *Store) ([]*Record, error) {
	var records []*Record
	_, err := s.scan(ctx, t.prefix, 0, func(key string, value []byte) error {
		record, err := t.decode(value)
		if err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		records = append(records, record)
		return nil
	})
	return records, err
}

// scan visits the keys under a prefix as they were at a revision. Zero means the present one, which it returns.
func (s *Store) scan(ctx context.Context, prefix string, revision int64, visit func(key string, value []byte) error) (int64, error) {
	for from := prefix; ; {
		page, err := s.kv.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(pageSize), clientv3.WithRev(revision))
		if err != nil {
			return 0, fmt.Errorf("read %s: %w: %w", prefix, ErrAway, err)
		}
		revision = cmp.Or(revision, page.Header.Revision)
		for _, kv := range page.Kvs {
			if err := visit(string(kv.Key), kv.Value); err != nil {
				return 0, err
			}
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return revision, nil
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
		if err := s.transact(ctx, operations); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) transact(ctx context.Context, operations []clientv3.Op) error {
	var fence []clientv3.Cmp
	if s.term != nil {
		fence, operations = s.term.fence(operations)
	}
	response, err := s.kv.Txn(ctx).If(fence...).Then(operations...).Commit()
	if err != nil {
		return fmt.Errorf("write: %w: %w", ErrAway, err)
	}
	if !response.Succeeded {
		s.term.end(ErrDeposed)
		return ErrDeposed
	}
	return nil
}
