package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"dataaccelerator/internal/model"
)

// AuditLength is how many events are kept.
const AuditLength = 200_000

func eventKey(number int64) string { return fmt.Sprintf("%019d", number) }

// Append returns the changes that add events, which are numbered in order, and drop the oldest.
func Append(events []model.Event) (changes []Change) {
	for _, e := range events {
		change := Audit.Put(eventKey(e.Number), &e)
		if e.Number > AuditLength {
			change = append(change, Audit.Delete(eventKey(e.Number-AuditLength))...)
		}
		changes = append(changes, change)
	}
	return changes
}

// LastEvent returns the number of the newest event, or 0.
func (s *Store) LastEvent(ctx context.Context) (int64, error) {
	snapshot := s.snapshot()
	defer snapshot.close()
	// The numbers have no gaps. Asking etcd for the last key would read every value.
	first, err := snapshot.get(ctx, Audit.prefix, clientv3.WithPrefix(), clientv3.WithLimit(1), clientv3.WithKeysOnly())
	if err != nil || len(first.Kvs) == 0 {
		return 0, err
	}
	key := string(first.Kvs[0].Key)
	oldest, err := strconv.ParseInt(strings.TrimPrefix(key, Audit.prefix), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", key, err)
	}
	return oldest + first.Count - 1, nil
}

// Events returns those that are kept, of the numbers from first to last.
func (s *Store) Events(ctx context.Context, first, last int64) ([]*model.Event, error) {
	return Audit.loadRange(ctx, s, Audit.prefix+eventKey(first), Audit.prefix+eventKey(last+1))
}
