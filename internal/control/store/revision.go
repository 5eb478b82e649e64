package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Revision returns etcd's revision, which rises by one with each transaction that writes.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	response, err := request(ctx, requestLimit, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.kv.Get(ctx, rootPrefix, clientv3.WithCountOnly())
	})
	if err != nil {
		return 0, err
	}
	return response.Header.Revision, nil
}
