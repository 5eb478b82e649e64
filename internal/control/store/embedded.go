package store

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
)

// Embed starts an etcd inside this process, with its data in dir. It listens
// on no socket, so the directory's mode is all that guards it. Call stop last.
func Embed(ctx context.Context, dir string) (s *Store, stop func(), err error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil, nil
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModeRevision, "1000"
	config.MaxRequestBytes = 8 << 20
	// Its errors reach us as errors; the rest is the chatter of a cluster of one.
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	server, err := embed.StartEtcd(config)
	if err != nil {
		return nil, nil, fmt.Errorf("start the embedded etcd in %s: %w", dir, err)
	}
	select {
	case <-server.Server.ReadyNotify():
	case <-server.Server.StopNotify():
		return nil, nil, fmt.Errorf("the embedded etcd in %s stopped as it started", dir)
	case <-ctx.Done():
		server.Close()
		return nil, nil, ctx.Err()
	}
	client := v3client.New(server.Server)
	return &Store{kv: client}, func() {
		_ = client.Close() // it only reports its own cancellation
		server.Close()
	}, nil
}
