package store

import (
	"context"
	"fmt"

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
	// The numbers have no gaps. Asking etcd for the last key would read every value.
	first, err := s.kv.Get(ctx, Audit.prefix, clientv3.WithPrefix(), clientv3.WithLimit(1))
	if err != nil {
		return 0, fmt.Errorf("read %s: %w: %w", Audit.prefix, ErrAway, err)
	}
	if len(first.Kvs) == 0 {
		return 0, nil
	}
	oldest, err := Audit.decode(first.Kvs[0].Value)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", first.Kvs[0].Key, err)
	}
	return oldest.Number + first.Count - 1, nil
}

// Events returns those that are kept, of the numbers from first to last.
func (s *Store) Events(ctx context.Context, first, last int64) (events []*model.Event, _ error) {
	response, err := s.kv.Get(ctx, Audit.prefix+eventKey(first), clientv3.WithRange(Audit.prefix+eventKey(last+1)))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w: %w", Audit.prefix, ErrAway, err)
	}
	for _, kv := range response.Kvs {
		e, err := Audit.decode(kv.Value)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", kv.Key, err)
		}
		events = append(events, e)
	}
	return events, nil
}
