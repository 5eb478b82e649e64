package store

import (
	"cmp"
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// pageSize is how many keys are asked for at once, unless the answer is then too large.
const pageSize = 500

// Load returns every record. It refuses a format that it does not know, so
// that an older release never rewrites a newer one's records.
func (t Table[Record]) Load(ctx context.Context, s *Store) ([]*Record, error) {
	return t.loadRange(ctx, s, t.prefix, clientv3.GetPrefixRangeEnd(t.prefix))
}

func (t Table[Record]) loadRange(ctx context.Context, s *Store, from, end string) ([]*Record, error) {
	snapshot := s.snapshot()
	defer snapshot.close()
	var records []*Record
	err := snapshot.records(ctx, from, end, func(key string, value []byte) error {
		record, err := t.decode(value)
		if err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		records = append(records, record)
		return nil
	})
	return records, err
}

// A snapshot reads the keys as they were at its first read.
type snapshot struct {
	store    *Store
	revision int64
	pageSize int64
}

// snapshot puts off routine compaction until the result is closed.
func (s *Store) snapshot() *snapshot {
	s.readers.Add(1)
	return &snapshot{store: s, pageSize: pageSize}
}

func (s *snapshot) close() { s.store.readers.Add(-1) }

func (s *snapshot) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	options = append(options, clientv3.WithRev(s.revision))
	response, err := request(ctx, requestLimit, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.store.kv.Get(ctx, key, options...)
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w: %w", key, ErrAway, err)
	}
	s.revision = cmp.Or(s.revision, response.Header.Revision)
	return response, nil
}

type visitor func(key string, value []byte) error

// scan visits the keys from one up to, but not including, another.
func (s *snapshot) scan(ctx context.Context, from, end string, visit visitor, options ...clientv3.OpOption) error {
	for {
		page, err := s.get(ctx, from, append([]clientv3.OpOption{clientv3.WithRange(end), clientv3.WithLimit(s.pageSize)}, options...)...)
		if isTooLarge(err) && s.pageSize > 1 {
			s.pageSize /= 2
			continue
		}
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			if err := visit(string(kv.Key), kv.Value); err != nil {
				return err
			}
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return nil
		}
	}
}

// records is scan, with each split record joined.
func (s *snapshot) records(ctx context.Context, from, end string, visit visitor) error {
	return s.scan(ctx, from, end, func(key string, value []byte) error {
		whole, err := s.join(ctx, key, value)
		if err != nil {
			return err
		}
		return visit(key, whole)
	})
}
